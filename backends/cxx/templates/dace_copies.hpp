// Copies with the interface of DaCe's. A length counts vectors of `width` elements, and a stride counts elements.
namespace sdfg {
template <int width, class T, class Store>
SDFG_ANYWHERE void each_pair(const T* from, T* to, int rank, const int64_t (*dimensions)[3], const Store& store) {
  if (!rank) {
    for (int lane = 0; lane < width; ++lane) store(to + lane, from[lane]);
    return;
  }
  const auto [length, from_stride, to_stride] = *dimensions;
  for (int64_t i = 0; i < length; ++i) each_pair<width>(from + i * from_stride, to + i * to_stride, rank - 1, dimensions + 1, store);
}

// The length and the two strides of each dimension are a row of `fixed`. Those that are `open` come with the call.
constexpr int64_t open = INT64_MIN;
template <class T, int width, int rank, class Fixed> struct Copier {
  template <class Store, class... Given> SDFG_ANYWHERE static void run(const T* from, T* to, const Store& store, Given... given) {
    const int64_t values[] = {int64_t(given)..., 0}, *next = values;
    int64_t dimensions[rank + 1][3];
    for (int dim = 0; dim < rank; ++dim)
      for (int part = 0; part < 3; ++part) dimensions[dim][part] = Fixed::at(dim, part) == open ? *next++ : Fixed::at(dim, part);
    each_pair<width>(from, to, rank, dimensions, store);
  }
  template <class... Given> SDFG_ANYWHERE static void Copy(const T* from, T* to, Given... given) {
    run(from, to, [](T* element, const T& value) { *element = value; }, given...);
  }
  template <class Fold, class... Given> SDFG_ANYWHERE static void Accumulate(const T* from, T* to, Fold fold, Given... given) {
    run(from, to, [&](T* element, const T& value) { *element = fold(*element, value); }, given...);
  }
};

template <int... numbers> struct Row {
  SDFG_ANYWHERE static constexpr int64_t at(int dim) {
    const int64_t all[] = {numbers..., 0};
    return sizeof...(numbers) ? all[dim] : open;
  }
};
template <class Lengths, class From, class To> struct Rows {
  SDFG_ANYWHERE static constexpr int64_t at(int dim, int part) { return part == 0 ? Lengths::at(dim) : part == 1 ? From::at(dim) : To::at(dim); }
};
template <class T, int width, int rank, class Lengths> struct Copiers {
  template <int... strides> using ConstSrc = Copier<T, width, rank, Rows<Lengths, Row<strides...>, Row<>>>;
  template <int... strides> using ConstDst = Copier<T, width, rank, Rows<Lengths, Row<>, Row<strides...>>>;
  using Dynamic = Copier<T, width, rank, Rows<Lengths, Row<>, Row<>>>;
};
}  // namespace sdfg

namespace dace {
template <class T, int width> SDFG_ANYWHERE void CopyImpl(const T* from, T* to, int64_t length) {
  for (int64_t i = 0; i < length * width; ++i) to[i] = from[i];
}
template <class T, int length, int width> SDFG_ANYWHERE void CopyImpl(const T* from, T* to) { CopyImpl<T, width>(from, to, length); }
template <class T, int width, int is_aligned, int... lengths> using CopyND = sdfg::Copiers<T, width, sizeof...(lengths), sdfg::Row<lengths...>>;
template <class T, int width, int is_aligned, int rank> using CopyNDDynamic = sdfg::Copiers<T, width, rank, sdfg::Row<>>;
}  // namespace dace
