#define SDFG_DECLARE_LAPACK(T, p)                                                                                \
  extern "C" void SDFG_LAPACK(p##potrf)(const char*, const int&, T*, const int&, int&, __SIZE_TYPE__);           \
  extern "C" void SDFG_LAPACK(p##gesv)(const int&, const int&, T*, const int&, int*, T*, const int&, int&);      \
  extern "C" void SDFG_LAPACK(p##getrf)(const int&, const int&, T*, const int&, int*, int&);                     \
  extern "C" void SDFG_LAPACK(p##getri)(const int&, T*, const int&, const int*, T*, const int&, int&);           \
  extern "C" void SDFG_LAPACK(p##getrs)(                                                                         \
      const char*, const int&, const int&, const T*, const int&, const int*, T*, const int&, int&, __SIZE_TYPE__); \
  template <> struct Lapack<T> {                                                                                 \
    static constexpr auto potrf = SDFG_LAPACK(p##potrf);                                                         \
    static constexpr auto gesv = SDFG_LAPACK(p##gesv);                                                           \
    static constexpr auto getrf = SDFG_LAPACK(p##getrf);                                                         \
    static constexpr auto getri = SDFG_LAPACK(p##getri);                                                         \
    static constexpr auto getrs = SDFG_LAPACK(p##getrs);                                                         \
  };

namespace sdfg {
template <class T> struct Lapack;
SDFG_DECLARE_LAPACK(float, s)
SDFG_DECLARE_LAPACK(double, d)
SDFG_DECLARE_LAPACK(_Complex float, c)
SDFG_DECLARE_LAPACK(_Complex double, z)

template <class Work> static inline bool in_lapack(int64_t n, const Work& work) {
  return in_blas(blas_threads(), n < 32 ? 2 * product_stack : lapack_stack, work);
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

// The routines below work in place and give LAPACKE's `info`, or this.
constexpr int no_memory = INT32_MIN;

// A column-major copy. Sizes below 0 count as 0.
template <class T> struct Columns {
  const int64_t rows, columns;
  const Buffer<T> memory;
  T* const data;

  Columns(int64_t m, int64_t n, Matrix<const T> from)
      : rows(m > 0 ? m : 0), columns(n > 0 ? n : 0), memory(rows * columns), data((rows | columns) > INT32_MAX ? nullptr : memory.data) {
    if (data) assign<T>(rows, columns, {data, 1, rows}, from);
  }
  Columns(int64_t m, int64_t n, Matrix<T> from) : Columns(m, n, Matrix<const T>{from.data, from.row, from.column}) {}
  void store(Matrix<T> to) const { assign<T>(rows, columns, to, {data, 1, rows}); }
  bool has_nan(bool only_lower = false) const {
    for (int64_t j = 0; j < columns; ++j)
      for (int64_t i = only_lower ? j : 0; i < rows; ++i)
        if (data[j * rows + i] != data[j * rows + i]) return true;
    return false;
  }
  bool are_pivots() const {
    for (int64_t i = 0; i < rows; ++i)
      if (data[i] < 1 || data[i] > rows) return false;
    return true;
  }
};

template <class T> __attribute__((noinline)) static int getrf(int64_t m, int64_t n, Matrix<T> A, Matrix<int> pivots) {
  if (m <= 0 || n <= 0) return 0;
  const int none = 0;
  const Columns<T> factors(m, n, A);
  const Columns<int> rows(m < n ? m : n, 1, Matrix<const int>{&none, 0, 0});
  if (!factors.data || !rows.data) return no_memory;
  if (factors.has_nan()) return -4;
  int info;
  if (!in_lapack(rows.rows, [&] { Lapack<T>::getrf(m, n, factors.data, m, rows.data, info); })) return no_memory;
  factors.store(A), rows.store(pivots);
  return info;
}

template <class T>
__attribute__((noinline)) static int getrs(int64_t n, int64_t columns, Matrix<const T> A, Matrix<const int> pivots, Matrix<T> right) {
  if (n <= 0) return 0;
  const Columns<T> factors(n, n, A), found(n, columns, right);
  const Columns<int> rows(n, 1, pivots);
  if (!factors.data || !found.data || !rows.data) return no_memory;
  if (const int faulty = factors.has_nan() ? -5 : found.has_nan() ? -8 : rows.are_pivots() ? 0 : -7) return faulty;
  int info;
  const auto work = [&] { Lapack<T>::getrs("N", n, found.columns, factors.data, n, rows.data, found.data, n, info, 1); };
  if (!in_lapack(n, work)) return no_memory;
  found.store(right);
  return info;
}

template <class T> __attribute__((noinline)) static int getri(int64_t, int64_t n, Matrix<T> A, Matrix<const int> pivots) {
  if (n <= 0) return 0;
  constexpr int64_t block = 64;
  const Columns<T> factors(n, n, A);
  const Columns<int> rows(n, 1, pivots);
  const Buffer<T> panel(n * block);
  if (!factors.data || !rows.data || !panel.data) return no_memory;
  if (const int faulty = factors.has_nan() ? -3 : rows.are_pivots() ? 0 : -5) return faulty;
  for (int64_t i = 0; i < n; ++i)
    if (factors.data[i * n + i] == T(0)) return i + 1;
  int info;
  if (!in_lapack(n, [&] { Lapack<T>::getri(n, factors.data, n, rows.data, panel.data, n * block, info); })) return no_memory;
  factors.store(A);
  return info;
}

template <class T> __attribute__((noinline)) static int potrf(int64_t, int64_t n, bool lower, Matrix<T> A) {
  if (n <= 0) return 0;
  if (!lower) A = A.flipped();
  const Columns<T> factor(n, n, A);
  if (!factor.data) return no_memory;
  if (factor.has_nan(true)) return -4;
  int info;
  if (!in_lapack(n, [&] { Lapack<T>::potrf("L", n, factor.data, n, info, 1); })) return no_memory;
  for (int64_t top = 0, end = info ? info - 1 : n; top < end; top += 16)
    for (int64_t j = 0; j < top + 16; ++j)
      for (int64_t i = j < top ? top : j; i < end && i < top + 16; ++i) A(i, j) = factor.data[j * n + i];
  return info;
}
}  // namespace sdfg
