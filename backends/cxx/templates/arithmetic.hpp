namespace sdfg {
template <class T> SDFG_INLINE T min(T a, T b) { return b < a ? b : a; }
template <class T> SDFG_INLINE T max(T a, T b) { return b > a ? b : a; }
// As one test of both conditions, GCC runs a chain of these three times as slowly.
template <class T> SDFG_INLINE T fmin(T a, T b) { return min(a != a ? b : a, b); }
template <class T> SDFG_INLINE T fmax(T a, T b) { return max(a != a ? b : a, b); }
template <class T> SDFG_INLINE bool isnan(T a) { return a != a; }
template <class T> SDFG_INLINE bool isinf(T a) { return SDFG_MATH(isinf)(a); }
template <class T> SDFG_INLINE bool isfinite(T a) { return SDFG_MATH(isfinite)(a); }
template <class T> constexpr bool is_integer = T(0.5) == T(0);

// Integers wrap, which no flag of nvcc grants.
template <class T> SDFG_INLINE T times(T a, T b) {
  if constexpr (is_integer<T>) return T(uint64_t(a) * uint64_t(b));
  else return a * b;
}
template <class T> SDFG_INLINE T abs(T a) {
  if constexpr (is_integer<T>) return a < 0 ? T(-uint64_t(a)) : a;
  else if constexpr (sizeof(T) == 4) return SDFG_MATH(fabsf)(a);
  else return SDFG_MATH(fabs)(a);
}

// Division and remainder that round down, as in Python.
template <class T> SDFG_INLINE T mod(T a, T b) {
  T rest;
  if constexpr (is_integer<T>) rest = a % b;
  else if ((rest = SDFG_MATH(fmod)(a, b)) == 0) return SDFG_MATH(copysign)(T(0), b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}
template <class T> SDFG_INLINE T floordiv(T a, T b) {
  if constexpr (is_integer<T>) return a / b - (a % b != 0 && (a < 0) != (b < 0));
  else {
    if (b == 0) return a / b;
    // floor(a / b) would round twice: 1 // 0.1 is 9.
    const T rest = SDFG_MATH(fmod)(a, b);
    const T near = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0)), whole = SDFG_MATH(floor)(near);
    return near == 0 ? T(SDFG_MATH(copysign)(T(0), a / b)) : near - whole > T(0.5) ? whole + 1 : whole;
  }
}

// The exponent is a whole number.
template <class T> SDFG_INLINE T power(T base, T exponent) {
  if (is_integer<T> && exponent < 0 && abs(base) != 1) return 0;
  T result = 1;
  for (uint64_t left = exponent < 0 ? -uint64_t(int64_t(exponent)) : uint64_t(exponent); left; left /= 2) {
    if (left % 2) result = times(result, base);
    if (left > 1) base = times(base, base);
  }
  return is_integer<T> || exponent >= 0 ? result : 1 / result;
}
}  // namespace sdfg
