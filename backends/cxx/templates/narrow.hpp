#ifndef SDFG_NARROW
#define SDFG_NARROW
namespace sdfg {
// A float of 8 or 16 bits that is only for storage. A value is rounded to `float` first, and then to the nearest even.
// A type without infinities has NaN in their place.
template <class Bits, int exponent_bits, int fraction_bits, bool has_infinity>
struct __attribute__((may_alias)) Narrow {
  static constexpr int bias = (1 << (exponent_bits - 1)) - 1, dropped = 23 - fraction_bits, sign_at = 8 * sizeof(Bits) - 1;
  static constexpr uint32_t all = (1u << sign_at) - 1, rebias = uint32_t(127 - bias) << 23;
  static constexpr uint32_t beyond = has_infinity ? all >> fraction_bits << fraction_bits : all;
  static constexpr uint32_t nan = beyond | (1u << (fraction_bits - 1));

  Bits bits;

  Narrow() = default;
  template <class T, class = decltype(static_cast<float>(*static_cast<T*>(nullptr)))>
  constexpr Narrow(T value) : bits(rounded(static_cast<float>(value))) {}
  static constexpr Narrow of_bits(uint32_t bits) { return __builtin_bit_cast(Narrow, Bits(bits)); }

  constexpr operator float() const {
    if constexpr (exponent_bits == 8) {
      return as_float(uint32_t(bits) << dropped);
    } else {
      const uint32_t size = bits & all, sign = uint32_t(bits >> sign_at) << 31;
      const uint32_t tiny = as_bits(float(int(size)) * as_float(rebias - ((fraction_bits - 1) << 23)));
      const uint32_t special = size == beyond && has_infinity ? 0x7f800000 : 0x7fc00000;
      return as_float(sign | (size >= beyond ? special : size >> fraction_bits ? (size << dropped) + rebias : tiny));
    }
  }
  template <class T> constexpr Narrow& operator+=(T other) { return *this = float(*this) + float(other); }
  template <class T> constexpr Narrow& operator-=(T other) { return *this = float(*this) - float(other); }
  template <class T> constexpr Narrow& operator*=(T other) { return *this = float(*this) * float(other); }
  template <class T> constexpr Narrow& operator/=(T other) { return *this = float(*this) / float(other); }

 private:
  static constexpr float as_float(uint32_t bits) { return __builtin_bit_cast(float, bits); }
  static constexpr uint32_t as_bits(float value) { return __builtin_bit_cast(uint32_t, value); }
  static constexpr Bits rounded(float value) {
    const uint32_t size = as_bits(value) & 0x7fffffff, sign = as_bits(value) >> 31 << sign_at;
    uint32_t found = (size - rebias + (1u << (dropped - 1)) - 1 + ((size >> dropped) & 1)) >> dropped;
    // Beside a number whose last bit is our smallest, the addition itself rounds what is subnormal.
    constexpr uint32_t anchor = rebias + ((dropped + 1) << 23);
    if (rebias && size < rebias + (1 << 23)) found = as_bits(as_float(size) + as_float(anchor)) - anchor;
    return sign | (size > 0x7f800000 ? nan : found < beyond ? found : beyond);
  }
};
}  // namespace sdfg
typedef sdfg::Narrow<uint16_t, 8, 7, true> bfloat16_t;
typedef sdfg::Narrow<uint8_t, 4, 3, false> float8_e4m3fn_t;
typedef sdfg::Narrow<uint8_t, 5, 2, true> float8_e5m2_t;
#endif
