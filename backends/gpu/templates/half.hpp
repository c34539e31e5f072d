// float16, without the vendors' headers, which are slow to compile and make mixed arithmetic ambiguous.
namespace sdfg {
struct Half {
  using InSoftware = Narrow<uint16_t, 5, 10, true>;
  uint16_t bits;

  Half() = default;
  __host__ __device__ Half(float value) {
#if defined(__CUDA_ARCH__)
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#elif defined(__HIP_DEVICE_COMPILE__)
    bits = __builtin_bit_cast(uint16_t, _Float16(value));
#else
    bits = InSoftware(value).bits;
#endif
  }
  template <class T, class = decltype(static_cast<double>(T()))>
  __host__ __device__ constexpr Half(T value) : bits(InSoftware(to_odd(static_cast<double>(value))).bits) {}

  __host__ __device__ operator float() const {
#if defined(__CUDA_ARCH__)
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
#elif defined(__HIP_DEVICE_COMPILE__)
    return __builtin_bit_cast(_Float16, bits);
#else
    return InSoftware::of_bits(bits);
#endif
  }

  // A float whose last bit tells whether anything was dropped, so that rounding it again gives what rounding once would.
  __host__ __device__ static constexpr float to_odd(double value) {
    const float near = float(value);
    if (near == value || value != value) return near;
    return __builtin_bit_cast(float, (__builtin_bit_cast(uint32_t, near) - (value < 0 ? near < value : near > value)) | 1);
  }
};

// C passes a `_Float16` in the low half of a register for floats.
struct PassedHalf {
  float carrier;

  operator Half() const {
    Half half;
    return __builtin_memcpy(&half, &carrier, sizeof half), half;
  }
};
}  // namespace sdfg
typedef sdfg::Half float16_t;
