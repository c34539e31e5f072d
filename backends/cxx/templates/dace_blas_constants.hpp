// CBLAS takes complex factors by address.
namespace dace::blas {
struct BlasConstants {
  static BlasConstants Get() { return {}; }
  template <class T, int real> static constexpr T number[2] = {real, 0};
  static const void* Complex64Zero() { return number<float, 0>; }
  static const void* Complex64Pone() { return number<float, 1>; }
  static const void* Complex128Zero() { return number<double, 0>; }
  static const void* Complex128Pone() { return number<double, 1>; }
};
}  // namespace dace::blas
