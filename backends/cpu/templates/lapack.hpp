#define SDFG_DECLARE_LAPACK(T, p)                                                                                \
  extern "C" void SDFG_LAPACK(p##potrf)(const char*, const int&, T*, const int&, int&, __SIZE_TYPE__);           \
  extern "C" void SDFG_LAPACK(p##gesv)(const int&, const int&, T*, const int&, int*, T*, const int&, int&);      \
  template <> struct Lapack<T> {                                                                                 \
    static constexpr auto potrf = SDFG_LAPACK(p##potrf);                                                         \
    static constexpr auto gesv = SDFG_LAPACK(p##gesv);                                                           \
  };

namespace sdfg {
template <class T> struct Lapack;
SDFG_DECLARE_LAPACK(float, s)
SDFG_DECLARE_LAPACK(double, d)
SDFG_DECLARE_LAPACK(_Complex float, c)
SDFG_DECLARE_LAPACK(_Complex double, z)

// OpenBLAS's threaded factorizations recurse, with half a megabyte of stack for each level.
template <class Work> static inline bool in_lapack(int64_t n, const Work& work) {
  return in_blas(blas_threads(), n < 32 ? 2 * product_stack : 6 << 20, work);
}

// Tile by tile, since the two often differ in their order.
template <class T>
__attribute__((noinline)) static void assign(int64_t rows, int64_t columns, Matrix<T> to, Matrix<const T> from) {
  constexpr int64_t tile = 16;
  for (int64_t left = 0; left < columns; left += tile)
    for (int64_t i = 0; i < rows; ++i)
      for (int64_t j = left; j < columns && j < left + tile; ++j) to(i, j) = from(i, j);
}

// Where the factorization has failed, the whole target is NaN.
template <class T> static inline void deliver(int64_t rows, int64_t columns, Matrix<T> target, T* found, bool failed) {
  const T nan = __builtin_nan("");
  assign<T>(rows, columns, target, failed ? Matrix<const T>{&nan, 0, 0} : Matrix<const T>{found, 1, rows});
}

// Both functions work on column-major copies, so any strides will do, and the target may overlap the operands. They
// return false if there is no memory for those.
template <class T>
__attribute__((noinline)) static bool cholesky(int64_t n, bool lower, Matrix<const T> A, Matrix<T> target) {
  if (n <= 0) return true;
  if (n > INT32_MAX) return false;
  const Buffer<T> factor(n * n);
  if (!factor.data) return false;
  assign<T>(n, n, {factor.data, 1, n}, lower ? A : A.flipped());
  int failed;
  if (!in_lapack(n, [&] { Lapack<T>::potrf("L", n, factor.data, n, failed, 1); })) return false;
  for (int64_t j = 0; j < n; ++j) {
    __builtin_memset(factor.data + j * n, 0, j * sizeof(T));
    failed |= !(__real__ factor.data[j * n + j] > 0);  // Not every LAPACK notices a NaN.
  }
  deliver(n, n, lower ? target : target.flipped(), factor.data, failed);
  return true;
}

// A right side without data is the identity.
template <class T>
__attribute__((noinline)) static bool solve(
    int64_t n, int64_t columns, Matrix<const T> A, Matrix<const T> right, Matrix<T> target) {
  if (n <= 0 || columns <= 0) return true;
  if ((n | columns) > INT32_MAX) return false;
  const Buffer<T> factors(n * n), found(n * columns);
  const Buffer<int> pivots(n);
  if (!factors.data || !found.data || !pivots.data) return false;
  const T zero = 0;
  assign<T>(n, n, {factors.data, 1, n}, A);
  assign<T>(n, columns, {found.data, 1, n}, right.data ? right : Matrix<const T>{&zero, 0, 0});
  for (int64_t i = 0; !right.data && i < n; ++i) found.data[i * n + i] = 1;
  int failed;
  const auto gesv = [&] { Lapack<T>::gesv(n, columns, factors.data, n, pivots.data, found.data, n, failed); };
  if (!in_lapack(n, gesv)) return false;
  deliver(n, columns, target, found.data, failed);
  return true;
}
}  // namespace sdfg
