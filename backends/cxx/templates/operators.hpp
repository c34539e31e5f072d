namespace sdfg {
template <class T> SDFG_INLINE constexpr T highest() {
  if constexpr (!is_integer<T>) return __builtin_inf();
  else return T(-1) > 0 ? T(-1) : T(uint64_t(-1) >> (65 - 8 * sizeof(T)));
}
template <class T> SDFG_INLINE constexpr T lowest() {
  if constexpr (!is_integer<T>) return -__builtin_inf();
  else return T(-1) > 0 ? T(0) : T(-highest<T>() - 1);
}

#define SDFG_REDUCTION(Name, neutral, result)             \
  template <class T> struct Name {                        \
    using Value = T;                                      \
    SDFG_INLINE constexpr T identity() { return neutral; } \
    SDFG_INLINE T fold(T a, T b) { return result; }       \
  };
SDFG_REDUCTION(Add, 0, a + b)
SDFG_REDUCTION(Mul, 1, a * b)
SDFG_REDUCTION(Min, highest<T>(), min(a, b))
SDFG_REDUCTION(Max, lowest<T>(), max(a, b))
SDFG_REDUCTION(Fmin, __builtin_nan(""), fmin(a, b))
SDFG_REDUCTION(Fmax, __builtin_nan(""), fmax(a, b))
SDFG_REDUCTION(Bitand, T(-1), a & b)
SDFG_REDUCTION(Bitor, 0, a | b)
SDFG_REDUCTION(Bitxor, 0, a ^ b)
SDFG_REDUCTION(And, true, a && b)
SDFG_REDUCTION(Or, false, a || b)
}  // namespace sdfg
