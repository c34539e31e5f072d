// The elements of a result from which on large tiles fill a GPU.
#ifndef SDFG_LARGE_PRODUCT
#define SDFG_LARGE_PRODUCT (1 << 21)
#endif

namespace sdfg {
namespace {
// A block of 16 by 16 threads makes a square tile of the result. Each thread holds `patches` by `patches` patches of it,
// of 4 by 4 elements, 64 apart: so a warp reads shared memory in wide words, without conflicts.
constexpr int product_threads = 256, slab_depth = 8;

template <class T> struct alignas(16) Four {
  T at[4];
};

// `slab_depth` columns of one factor's tile, on their way from global memory through registers to shared memory.
template <class T, class Factor, int size> struct Slab {
  static constexpr int share = size * slab_depth / product_threads;
  using Shared = Four<T>[slab_depth][size / 4 + 1];
  const Factor* next;
  int64_t step, advance;
  int row, column, row_step, column_step, rows;
  T held[share];

  // Neighbouring threads take neighbouring elements, whichever way the matrix lies.
  __device__ Slab(const Factor* first, int64_t row_stride, int64_t column_stride, int64_t rows_left) {
    const bool is_by_rows = column_stride == 1;
    row = is_by_rows ? threadIdx.x / slab_depth : threadIdx.x % size;
    column = is_by_rows ? threadIdx.x % slab_depth : threadIdx.x / size;
    row_step = is_by_rows ? product_threads / slab_depth : 0;
    column_step = is_by_rows ? 0 : product_threads / size;
    rows = rows_left < size ? rows_left : size;
    next = first + row * row_stride + column * column_stride;
    step = row_step * row_stride + column_step * column_stride;
    advance = slab_depth * column_stride;
  }
  __device__ void fetch(int64_t columns_left) {
    const int columns = columns_left < slab_depth ? columns_left : slab_depth;
#pragma unroll
    for (int at = 0; at < share; ++at)
      held[at] = row + at * row_step < rows && column + at * column_step < columns ? T(next[at * step]) : T(0);
    next += advance;
  }
  __device__ void put(Shared& shared) const {
#pragma unroll
    for (int at = 0; at < share; ++at) reinterpret_cast<T*>(shared[column + at * column_step])[row + at * row_step] = held[at];
  }
};

template <class T, class Factor, int patches>
__global__ void __launch_bounds__(product_threads) product_kernel(
    int64_t m, int64_t n, int64_t k, T alpha, T beta,
    const Factor* __restrict__ a, int64_t a_row, int64_t a_column, int64_t a_batch,
    const Factor* __restrict__ b, int64_t b_row, int64_t b_column, int64_t b_batch,
    T* __restrict__ c, int64_t c_row, int64_t c_column, int64_t c_batch, int64_t first_tile) {
  constexpr int size = 64 * patches, own = 4 * patches;
  __shared__ typename Slab<T, Factor, size>::Shared lefts[2], rights[2];
  const int x = threadIdx.x % 16, y = threadIdx.x / 16;
  const int64_t across = (n + size - 1) / size, down = (m + size - 1) / size, tile = first_tile + blockIdx.x;
  const int64_t batch = tile / across / down, top = tile / across % down * size, edge = tile % across * size;
  Slab<T, Factor, size> left(a + batch * a_batch + top * a_row, a_row, a_column, m - top);
  Slab<T, Factor, size> right(b + batch * b_batch + edge * b_column, b_column, b_row, n - edge);
  T sums[own][own] = {};
  left.fetch(k), right.fetch(k);
  // While one slab is multiplied, the next is under way. With two places for them, one barrier a slab is enough.
  int place = 0;
  for (int64_t left_over = k; left_over > 0; left_over -= slab_depth, place ^= 1) {
    left.put(lefts[place]), right.put(rights[place]);
    __syncthreads();
    left.fetch(left_over - slab_depth), right.fetch(left_over - slab_depth);
#pragma unroll
    for (int depth = 0; depth < slab_depth; ++depth) {
      Four<T> column[patches], row[patches];
#pragma unroll
      for (int patch = 0; patch < patches; ++patch)
        column[patch] = lefts[place][depth][16 * patch + y], row[patch] = rights[place][depth][16 * patch + x];
#pragma unroll
      for (int i = 0; i < own; ++i)
#pragma unroll
        for (int j = 0; j < own; ++j) sums[i][j] += column[i / 4].at[i % 4] * row[j / 4].at[j % 4];
    }
  }
#pragma unroll
  for (int i = 0; i < own; ++i)
#pragma unroll
    for (int j = 0; j < own; ++j) {
      const int64_t row = top + i / 4 * 64 + 4 * y + i % 4, column = edge + j / 4 * 64 + 4 * x + j % 4;
      if (row >= m || column >= n) continue;
      T& element = c[batch * c_batch + row * c_row + column * c_column];
      element = (k > 0 ? alpha * sums[i][j] : T(0)) + (beta == 0 ? T(0) : beta * element);
    }
}

template <class T, class Factor, int patches>
void own_product(int64_t batches, int64_t m, int64_t n, int64_t k, T alpha, Matrix<const Factor> a, Matrix<const Factor> b, T beta, Matrix<T> c) {
  constexpr int size = 64 * patches;
  const int64_t tiles = batches * ((m + size - 1) / size) * ((n + size - 1) / size);
  for (int64_t done = 0; done < tiles;) {
    const Shape shape = blocks_for(tiles - done, 1, 1, dim3(product_threads));
    launch("product", product_kernel<T, Factor, patches>, shape, m, n, k, alpha, beta, a.data, a.row, a.column, a.batch,
           b.data, b.row, b.column, b.batch, c.data, c.row, c.column, c.batch, done);
    done += shape.grid.x;
  }
}

// A dimension along which the product repeats, with the strides of the three matrices.
struct Batch {
  int64_t count, a, b, c;

  // Takes in another that goes on where it ends, which is left with one member.
  bool absorbs(Batch& other) {
    if (&other == this || other.count == 1 || other.a != count * a || other.b != count * b || other.c != count * c) return false;
    return count *= other.count, other.count = 1, true;
  }
};

// The first dimension goes to one call, and the others are loops around that.
template <class T, class Factor>
void products(const Batch* batches, int rank, int64_t m, int64_t n, int64_t k, T alpha, Matrix<const Factor> a, Matrix<const Factor> b, T beta, Matrix<T> c) {
  const Batch last = batches[rank - 1];
  if (rank > 1) {
    for (int64_t at = 0; at < last.count; ++at, a.data += last.a, b.data += last.b, c.data += last.c)
      products(batches, rank - 1, m, n, k, alpha, a, b, beta, c);
    return;
  }
  if (last.count > 1) a.batch = last.a, b.batch = last.b, c.batch = last.c;
  if (vendor_product(last.count, m, n, k, alpha, a, b, beta, c)) return;
  // Large tiles need the registers that only floats leave.
  if constexpr (sizeof(T) == 4)
    if (m > 64 && n > 64 && last.count * m * n >= SDFG_LARGE_PRODUCT) return own_product<T, Factor, 2>(last.count, m, n, k, alpha, a, b, beta, c);
  own_product<T, Factor, 1>(last.count, m, n, k, alpha, a, b, beta, c);
}

// c = alpha * a * b + beta * c for each member of the batches, where a has m rows and k columns. With a beta of 0, c is not read.
template <class T, class Factor, int rank>
void gemm(const Batch (&given)[rank], int64_t m, int64_t n, int64_t k, T alpha, Matrix<const Factor> a, Matrix<const Factor> b, T beta, Matrix<T> c) {
  if (m <= 0 || n <= 0 || (k <= 0 && beta == 1)) return;
  Batch batches[rank], rows = {m, a.row, 0, c.row}, columns = {n, 0, b.column, c.column};
  for (int at = 0; at < rank; ++at)
    if ((batches[at] = given[at]).count <= 0) return;
  for (int round = 0; round < rank; ++round)
    for (Batch& other : batches) {
      if (rows.absorbs(other) || columns.absorbs(other)) continue;
      for (Batch& each : batches) each.absorbs(other);
    }
  for (Batch& each : batches)
    if (const Batch first = batches[0]; each.count > first.count) batches[0] = each, each = first;
  products(batches, rank, rows.count, columns.count, k, alpha, a, b, beta, c);
}
}  // namespace
}  // namespace sdfg
