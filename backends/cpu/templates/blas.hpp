#define SDFG_DECLARE_BLAS(T, p)                                                                                \
  extern "C" T SDFG_CBLAS(p##dot)(int, const T*, int, const T*, int);                                          \
  extern "C" void SDFG_CBLAS(p##gemv)(int, int, int, int, T, const T*, int, const T*, int, T, T*, int);        \
  extern "C" void SDFG_CBLAS(p##gemm)(int, int, int, int, int, int, T, const T*, int, const T*, int, T, T*, int); \
  extern "C" void SDFG_CBLAS(p##syrk)(int, int, int, int, int, T, const T*, int, T, T*, int);                  \
  template <> struct Blas<T> {                                                                                 \
    static constexpr auto dot = SDFG_CBLAS(p##dot);                                                            \
    static constexpr auto gemv = SDFG_CBLAS(p##gemv);                                                          \
    static constexpr auto syrk = SDFG_CBLAS(p##syrk);                                                          \
    static constexpr auto gemm = SDFG_CBLAS(p##gemm);                                                          \
  };

namespace sdfg {
template <class T> struct Blas;
SDFG_DECLARE_BLAS(float, s)
SDFG_DECLARE_BLAS(double, d)
constexpr int row_major = 101, plain = 111, transposed = 112, lower_triangle = 122;
constexpr uintptr_t product_stack = 768 << 10;  // OpenBLAS may put a table of its threads there.

template <class T> struct Matrix {
  T* data;
  int64_t row, column;  // Strides.

  T& operator()(int64_t i, int64_t j) const { return data[i * row + j * column]; }
  Matrix from(int64_t i, int64_t j) const { return {data + i * row + j * column, row, column}; }
  Matrix flipped() const { return {data, column, row}; }
  // The leading dimension, if BLAS can take this as a row-major matrix; else 0.
  int leading(int64_t rows, int64_t columns) const {
    const int64_t pitch = rows == 1 ? columns : row;
    return (column == 1 || columns == 1) && pitch >= columns && pitch <= INT32_MAX ? pitch : 0;
  }
};

template <class T>
__attribute__((noinline)) static void gemm_alone(
    int64_t m, int64_t n, int64_t k, T alpha, Matrix<const T> A, Matrix<const T> B, T beta, Matrix<T> C) {
  if (m <= 0 || n <= 0 || (k <= 0 && beta == T(1))) return;
  if (n > 1 && (m == 1 || (!C.leading(m, n) && C.flipped().leading(n, m))))
    return gemm_alone(n, m, k, alpha, B.flipped(), A.flipped(), beta, C.flipped());
  // Where alpha is 0, BLAS would skip the factors, and lose their NaNs.
  if (k > 0 && alpha != T(0) && (m | n | k) <= INT32_MAX) {
    const int a_plain = A.leading(m, k), lda = a_plain ? a_plain : A.flipped().leading(k, m);
    const int b_plain = B.leading(k, n), ldb = b_plain ? b_plain : B.flipped().leading(n, k);
    const int ldc = C.leading(m, n), a_step = A.flipped().leading(k, 1);
    const auto dot = [&] {
      const T sum = alpha * Blas<T>::dot(k, A.data, a_step, B.data, ldb);
      *C.data = beta == T(0) ? sum : sum + beta * *C.data;
    };
    const auto gemv = [&] {
      Blas<T>::gemv(row_major, a_plain ? plain : transposed, a_plain ? m : k, a_plain ? k : m, alpha, A.data, lda, B.data,
                    ldb, beta, C.data, ldc);
    };
    const auto gemm = [&] {
      Blas<T>::gemm(row_major, a_plain ? plain : transposed, b_plain ? plain : transposed, m, n, k, alpha, A.data, lda,
                    B.data, ldb, beta, C.data, ldc);
    };
    if (m == 1 && a_step && b_plain && in_blas(1, product_stack, dot)) return;
    if (n == 1 && lda && b_plain && ldc && in_blas(1, product_stack, gemv)) return;
    if (lda && ldb && ldc && in_blas(1, product_stack, gemm)) return;
  }
  // Layouts and sizes that BLAS does not take.
  for (int64_t i = 0; i < m; ++i)
    for (int64_t j = 0; j < n; ++j) {
      T sum = 0, &element = C(i, j);
      for (int64_t p = 0; p < k; ++p) sum += A(i, p) * B(p, j);
      element = beta == T(0) ? alpha * sum : alpha * sum + beta * element;
    }
}

// C = alpha A A', for half the work. Each thread takes rows with an equal part of the lower triangle, and mirrors them.
template <class T> static bool symmetric_product(int64_t n, int64_t k, T alpha, Matrix<const T> A, Matrix<T> C, int64_t parts) {
  const int a_plain = A.leading(n, k), lda = a_plain ? a_plain : A.flipped().leading(k, n), ldc = C.leading(n, n);
  if (!lda || !ldc || alpha == 0 || (n | k) > INT32_MAX) return false;
  return !share(parts, [&](int64_t part) {
    const int64_t first = n * __builtin_sqrt(double(part) / parts), end = n * __builtin_sqrt(double(part + 1) / parts);
    gemm_alone<T>(end - first, first, k, alpha, A.from(first, 0), A.flipped(), 0, C.from(first, 0));
    const auto syrk = [&] {
      Blas<T>::syrk(row_major, lower_triangle, a_plain ? plain : transposed, end - first, k, alpha, &A(first, 0), lda, 0,
                    &C(first, first), ldc);
    };
    if (!in_blas(1, product_stack, syrk))
      gemm_alone<T>(end - first, end - first, k, alpha, A.from(first, 0), A.flipped().from(0, first), 0, C.from(first, first));
    for (int64_t top = first; top < end; top += 32)
      for (int64_t j = 0; j < top + 32; ++j)
        for (int64_t i = j < top ? top : j + 1; i < end && i < top + 32; ++i) C(j, i) = C(i, j);
    return 0;
  });
}

// C = alpha A B + beta C, for A of m by k and B of k by n. C is not read where beta is 0.
template <class T>
__attribute__((noinline)) static void gemm(
    int64_t m, int64_t n, int64_t k, T alpha, Matrix<const T> A, Matrix<const T> B, T beta, Matrix<T> C) {
  if (m <= 0 || n <= 0) return;
  const double work = double(m) * n * (k > 0 ? k : 0), shares = work / (2.0 * SDFG_PARALLEL_WORK + 1);
  int64_t parts = blas_threads();
  if (shares < parts) parts = shares < 1 ? 1 : shares;
  if constexpr (sizeof(T) == sizeof(__real__ alpha))
    if (m == n && n >= 64 && k > 0 && beta == 0 && A.data == B.data && A.row == B.column && A.column == B.row)
      if (symmetric_product(n, k, alpha, A, C, parts)) return;
  if (parts == 1) return gemm_alone(m, n, k, alpha, A, B, beta, C);
  // The squarest blocks of C copy the least of A and B.
  int64_t down = 1;
  for (int64_t other = 2; other <= parts; ++other)
    if (parts % other == 0 && m / other + n * other / parts <= m / down + n * down / parts) down = other;
  const int64_t across = parts / down;
  const auto cut = [](int64_t length, int64_t at, int64_t count) { return at == count ? length : length * at / count / 8 * 8; };
  share(parts, [&](int64_t part) {
    const int64_t i = cut(m, part / across, down), rows = cut(m, part / across + 1, down) - i;
    const int64_t j = cut(n, part % across, across), columns = cut(n, part % across + 1, across) - j;
    gemm_alone(rows, columns, k, alpha, A.from(i, 0), B.from(0, j), beta, C.from(i, j));
    return 0;
  });
}
}  // namespace sdfg
