#include "narrow.hpp"
namespace dace {
using half = sdfg::Narrow<uint16_t, 5, 10, true>;
using float16 = half;
using bfloat16 = bfloat16_t;
using float8_e4m3fn = float8_e4m3fn_t;
using float8_e5m2 = float8_e5m2_t;
}  // namespace dace

template <class Bits, int exponent_bits, int fraction_bits, bool with_infinity>
struct std::numeric_limits<sdfg::Narrow<Bits, exponent_bits, fraction_bits, with_infinity>> {
  using T = sdfg::Narrow<Bits, exponent_bits, fraction_bits, with_infinity>;
  static constexpr bool is_specialized = true, is_signed = true, is_integer = false, is_exact = false;
  static constexpr bool has_infinity = with_infinity, has_quiet_NaN = true;
  static constexpr int radix = 2, digits = fraction_bits + 1;
  static constexpr T min() { return T::of_bits(1 << fraction_bits); }
  static constexpr T max() { return T::of_bits(T::beyond - 1); }
  static constexpr T lowest() { return -float(max()); }
  static constexpr T epsilon() { return 1.0f / (1 << fraction_bits); }
  static constexpr T denorm_min() { return T::of_bits(1); }
  static constexpr T infinity() { return T::of_bits(T::beyond); }
  static constexpr T quiet_NaN() { return T::of_bits(T::nan); }
};
// Mixed with another number, one counts as a `float`.
template <class Bits, int exponent_bits, int fraction_bits, bool with_infinity>
struct sdfg::Widened<sdfg::Narrow<Bits, exponent_bits, fraction_bits, with_infinity>> {
  using type = float;
};
