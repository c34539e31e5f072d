#ifndef SDFG_ONCE
#define SDFG_ONCE __attribute__((unused)) static
#endif

namespace sdfg {
// In place, on pairs of a real and an imaginary part, or on real numbers. False if there is no memory.
template <class Real> SDFG_ONCE bool transform_complex(Real* data, int64_t n, bool inverse);
template <class Real> SDFG_ONCE bool transform_real(Real* data, int64_t n);

// The transform of real numbers has half the work, since its second half mirrors the first.
template <class Real, bool is_real, class T, class Given>
__attribute__((noinline)) static bool fourier(
    int64_t n, bool inverse, const Given* given, int64_t given_step, T* target, int64_t step) {
  if (n <= 0) return true;
  const Buffer<T> spare(step == 1 ? 0 : n);
  T* const found = step == 1 ? target : spare.data;
  if (!found) return false;
  Real* const parts = reinterpret_cast<Real*>(found);
  if constexpr (is_real) {
    for (int64_t k = 0; k < n; ++k) parts[k + 1] = given[k * given_step];
    if (!transform_real(parts + 1, n)) return false;
    parts[0] = parts[1], parts[1] = 0;
    if (n % 2 == 0) parts[n + 1] = 0;
    for (int64_t k = 1; 2 * k < n; ++k) {
      parts[2 * (n - k)] = parts[2 * k];
      parts[2 * (n - k) + 1] = inverse ? parts[2 * k + 1] : -parts[2 * k + 1];
      parts[2 * k + 1] = -parts[2 * (n - k) + 1];
    }
  } else {
    for (int64_t k = 0; k < n; ++k) found[k] = given[k * given_step];
    if (!transform_complex(parts, n, inverse)) return false;
  }
  for (int64_t k = 0; step != 1 && k < n; ++k) target[k * step] = found[k];
  return true;
}
}  // namespace sdfg
