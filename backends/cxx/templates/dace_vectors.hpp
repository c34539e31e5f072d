namespace sdfg {
template <class T, int width> struct VectorOf {
  typedef T type __attribute__((vector_size(width * sizeof(T)), aligned(alignof(T)), may_alias));
};
template <class T> struct VectorOf<T, 1> {
  using type = T;
};
}  // namespace sdfg
namespace dace {
template <class T, int width> using vec = typename sdfg::VectorOf<T, width>::type;
template <class T, int width> using vecu = vec<T, width>;
}  // namespace dace
