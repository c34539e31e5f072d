// The width of vectors follows the target. `-DSDFG_VECTOR_BYTES=32` picks another: 16, 32 or 64.
#ifndef SDFG_VECTOR_BYTES
#if defined(__AVX512DQ__)
#define SDFG_VECTOR_BYTES 64
#elif defined(__AVX2__)
#define SDFG_VECTOR_BYTES 32
#else
#define SDFG_VECTOR_BYTES 16
#endif
#endif
#define SDFG_LANEWISE static inline __attribute__((always_inline))
#define SDFG_LAMBDA __attribute__((always_inline))

// A mask is a vector of signed integers, -1 in the lanes that are on and 0 in the others.
namespace sdfg::v {
template <class T, int n> struct Types {
  typedef T Aligned __attribute__((vector_size(n * sizeof(T))));
  typedef T Unaligned __attribute__((vector_size(n * sizeof(T)), aligned(sizeof(T))));
};
template <class T, int n> using Vector = typename Types<T, n>::Aligned;
template <class T> T plain(T);
template <class V> using Element = decltype(plain(V{}[0]));
template <class V> constexpr int lanes = sizeof(V) / sizeof(Element<V>);
template <int bytes> struct Signed { using Type = int64_t; };
template <> struct Signed<4> { using Type = int32_t; };
template <> struct Signed<2> { using Type = int16_t; };
template <> struct Signed<1> { using Type = int8_t; };
template <class V> using MaskOf = Vector<typename Signed<sizeof(Element<V>)>::Type, lanes<V>>;

template <int... lane> struct Numbers {};
template <int n, int... lane> struct Below : Below<n - 1, n - 1, lane...> {};
template <int... lane> struct Below<0, lane...> : Numbers<lane...> {};

template <class V, class F, int... lane> SDFG_LANEWISE V make(const F& f, Numbers<lane...>) { return V{Element<V>(f(lane))...}; }
template <class V, class F> SDFG_LANEWISE V make(const F& f) { return make<V>(f, Below<lanes<V>>()); }
template <class V, int... lane> SDFG_LANEWISE V splat(Element<V> x, Numbers<lane...>) { return V{(void(lane), x)...}; }
template <class V> SDFG_LANEWISE V splat(Element<V> x) { return splat<V>(x, Below<lanes<V>>()); }
template <class V, int... lane> SDFG_LANEWISE V iota(Numbers<lane...>) { return V{lane...}; }
template <class V> SDFG_LANEWISE V iota() { return iota<V>(Below<lanes<V>>()); }

// The lanes of `b` are numbered after those of `a`.
template <int... from, class V> SDFG_LANEWISE V shuffle(V a, V b) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, from...);
#else
  return __builtin_shuffle(a, b, MaskOf<V>{from...});
#endif
}
template <int flipped, class V, int... lane> SDFG_LANEWISE V swap(V a, Numbers<lane...>) { return shuffle<(lane ^ flipped)...>(a, a); }
template <class V> SDFG_LANEWISE V reverse(V a) {
#if defined(__znver2__) || defined(__znver3__)
  if constexpr (sizeof(V) == 32) {  // There, two simple shuffles are quicker than one across the halves.
    __asm__("vperm2f128 $1, %0, %0, %0" : "+x"(a));
    return swap<lanes<V> / 2 - 1>(a, Below<lanes<V>>());
  }
#endif
  return swap<lanes<V> - 1>(a, Below<lanes<V>>());
}

#if defined(__AVX512DQ__)
template <class V> constexpr bool has_masked_moves = sizeof(Element<V>) >= 4 && sizeof(V) >= 16;
#elif defined(__AVX2__)
template <class V> constexpr bool has_masked_moves = sizeof(Element<V>) >= 4 && (sizeof(V) == 16 || sizeof(V) == 32);
#else
template <class V> constexpr bool has_masked_moves = false;
#endif

// The lowest bytes of each lane, side by side.
template <class To, class From, int... at> SDFG_LANEWISE To truncate(From a, Numbers<at...>) {
  constexpr int to = sizeof(Element<To>), from = sizeof(Element<From>);
  const auto bytes = Vector<int8_t, sizeof(From)>(a), packed = shuffle<(at / to * from + at % to) % sizeof(From)...>(bytes, bytes);
  To result;
  return __builtin_memcpy(&result, &packed, sizeof result), result;
}

// The special cases are those that GCC, or any compiler before AVX-512, would convert lane by lane.
template <class To, class From> SDFG_LANEWISE To convert(From a) {
  using T = Element<To>;
  using F = Element<From>;
  constexpr int to = sizeof(T), from = sizeof(F);
  if constexpr (is_integer<T> != is_integer<F> && (to < 4 || from < 4)) return convert<To>(convert<Vector<int32_t, lanes<To>>>(a));
#if defined(__AVX2__) && !defined(__clang__)
  else if constexpr (from < 4 && to >= 4 && has_masked_moves<To>) {
    To wide;
#define SDFG_WIDEN(letters, narrow, broad)                                                                 \
  if constexpr (from == narrow && to == broad && F(-1) < 0) __asm__("vpmovsx" letters " %1, %0" : "=v"(wide) : "vm"(a)); \
  else if constexpr (from == narrow && to == broad) __asm__("vpmovzx" letters " %1, %0" : "=v"(wide) : "vm"(a));
    SDFG_WIDEN("bd", 1, 4) SDFG_WIDEN("bq", 1, 8) SDFG_WIDEN("wd", 2, 4) SDFG_WIDEN("wq", 2, 8)
    return wide;
  }
  else if constexpr (to < 4 && from >= 4 && sizeof(From) <= 32) return truncate<To>(a, Below<sizeof(From)>());
  else if constexpr (to < 4 && from > 2 * to) return convert<To>(convert<Vector<typename Signed<from / 2>::Type, lanes<To>>>(a));
#endif
#if defined(__AVX2__) && !defined(__AVX512DQ__)
  else if constexpr (is_integer<T> && to == 8 && T(-1) < 0 && !is_integer<F> && from == 8 && sizeof(From) == 32) {
    const Vector<int32_t, 4> narrow = __builtin_ia32_cvttpd2dq256(a);  // INT32_MIN in the lanes that do not fit.
    if (__builtin_expect(__builtin_ia32_movmskps(Vector<float, 4>(narrow == INT32_MIN)), 0)) return __builtin_convertvector(a, To);
    return __builtin_convertvector(narrow, To);
  }
#endif
#if defined(__SSE2__) && !defined(__AVX512DQ__)
  else if constexpr (!is_integer<T> && to == 8 && is_integer<F> && from == 8 && F(-1) < 0) {
    // Each half becomes the low bits of a float with a fixed exponent. Only the last addition rounds.
    const auto bits = Vector<uint64_t, lanes<To>>(a);
    return (To(bits >> 32 ^ 0x4530000080000000) - 0x1.00000801p84) + To((bits & 0xffffffff) | 0x4330000000000000);
  }
#endif
  else return __builtin_convertvector(a, To);
}

template <class M, class V> SDFG_LANEWISE V blend(M mask, V yes, V no) { return convert<MaskOf<V>>(mask) < 0 ? yes : no; }

// A bit for each lane that is on.
template <class M> SDFG_LANEWISE unsigned bits(M mask) {
  [[maybe_unused]] constexpr bool is_wide = sizeof(Element<M>) == 8;
#ifdef __AVX512DQ__
  if constexpr (sizeof(M) == 64 && is_wide) return __builtin_ia32_cvtq2mask512(Vector<long long, 8>(mask));
  else if constexpr (sizeof(M) == 64) return __builtin_ia32_cvtd2mask512(mask);
#endif
#ifdef __AVX2__
  if constexpr (sizeof(M) == 32 && is_wide) return __builtin_ia32_movmskpd256(Vector<double, 4>(mask));
  else if constexpr (sizeof(M) == 32) return __builtin_ia32_movmskps256(Vector<float, 8>(mask));
#endif
#ifdef __SSE2__
  if constexpr (sizeof(M) == 16 && is_wide) return __builtin_ia32_movmskpd(Vector<double, 2>(mask));
  else if constexpr (sizeof(M) == 16) return __builtin_ia32_movmskps(Vector<float, 4>(mask));
#endif
  unsigned found = 0;
  for (int lane = 0; lane < lanes<M>; ++lane) found |= mask[lane] & 1 << lane;
  return found;
}
template <class M> SDFG_LANEWISE bool any(M mask) { return bits(mask) != 0; }
template <class M> SDFG_LANEWISE bool all(M mask) { return bits(mask) == (1u << lanes<M>) - 1; }
template <class V, class M> SDFG_LANEWISE auto pick(V a, M mask) { return a[__builtin_ctz(bits(mask))]; }

template <class F, int... lane> SDFG_LANEWISE void unrolled(const F& f, Numbers<lane...>) { (f(lane), ...); }
template <int n, class F> SDFG_LANEWISE void each(const F& f) { unrolled(f, Below<n>()); }
template <class M, class F> SDFG_LANEWISE void each(M mask, const F& f) {
  for (unsigned left = bits(mask); left; left &= left - 1) f(__builtin_ctz(left));
}
template <class V> SDFG_LANEWISE void set(V& a, int lane, Element<V> x) { a[lane] = x; }
template <class V, class M, class F> SDFG_LANEWISE V each_lane(M mask, const F& f) {
  V result = {};
  each(mask, [&](int lane) SDFG_LAMBDA { set(result, lane, f(lane)); });
  return result;
}

// The lanes that are off repeat the access of one that is on, which takes no branch for each.
template <class V, class M, class F> SDFG_LANEWISE V gather(M mask, const F& f) {
  const unsigned on = bits(mask);
  if (!on) return V{};
  if (on == (1u << lanes<M>) - 1) return make<V>(f);  // As under a test of the bounds.
  const int first = __builtin_ctz(on);
  return blend(mask, make<V>([&](int lane) SDFG_LAMBDA { return f(on >> lane & 1 ? lane : first); }), V{});
}

// Hides how the pointer was found, or else the compiler would find it again for each lane of a gather.
template <class T> SDFG_LANEWISE const T* row(const T* first) {
  __asm__("" : "+r"(first));
  return first;
}

template <class T> SDFG_LANEWISE T load_if(const T* element, bool is_needed) {
  static const T zero = {};
  const T* stand_in = &zero;
  __asm__("" : "+r"(stand_in));  // Or else the compiler would branch.
  return *(is_needed ? element : stand_in);
}

// How many elements lie between this one and the next that starts an aligned vector.
template <int n, class T> SDFG_LANEWISE int64_t until_aligned(const T* element) { return -uintptr_t(element) / sizeof(T) % n; }

// Takes from the vector number `at` of those that cover the elements. The last one ends with the last element.
template <class V, int step, int at, int... lane> SDFG_LANEWISE V interleaved(const Element<V>* first, V so_far, Numbers<lane...> all) {
  constexpr int n = lanes<V>, last = (n - 1) * step + 1 - n, offset = at * n < last ? at * n : last;
  const V next = *reinterpret_cast<const typename Types<Element<V>, n>::Unaligned*>(first + offset);
  so_far = shuffle<(lane * step / n == at ? n + lane * step - offset : at == 1 && lane * step < n ? lane * step : lane)...>(so_far, next);
  if constexpr (at + 1 < step) return interleaved<V, step, at + 1>(first, so_far, all);
  else return so_far;
}

// `first` is the element of the first lane.
template <class V, int step> SDFG_LANEWISE V load(const Element<V>* first) {
  constexpr int n = lanes<V>;
  if constexpr (step == 1) return *reinterpret_cast<const typename Types<Element<V>, n>::Unaligned*>(first);
  else if constexpr (step == -1) return reverse(load<V, 1>(first - (n - 1)));
  else if constexpr (step == 2 || n >= 8) return interleaved<V, step, 1>(first, load<V, 1>(first), Below<n>());
  else return make<V>([&](int lane) SDFG_LAMBDA { return first[lane * step]; });
}
template <int step, class V> SDFG_LANEWISE void store(Element<V>* first, V a) {
  if constexpr (step == -1) store<1>(first - (lanes<V> - 1), reverse(a));
  else *reinterpret_cast<typename Types<Element<V>, lanes<V>>::Unaligned*>(first) = a;
}

template <class V, int step, class M> SDFG_LANEWISE V load(const Element<V>* first, M mask) {
  if constexpr (step == -1) return reverse(load<V, 1>(first - (lanes<V> - 1), reverse(mask)));
#ifdef __AVX2__
  else if constexpr (step == 1 && has_masked_moves<V>) {
#if defined(__znver1__) || defined(__znver2__) || defined(__znver3__)
    __builtin_prefetch(first);  // There, masked loads that miss the cache take twice as long without.
#endif
    using Words = Vector<int, sizeof(V) / 4>;
#ifdef __AVX512DQ__
    using Quads = Vector<long long, 8>;
    if constexpr (sizeof(V) == 64 && lanes<V> == 8) return V(__builtin_ia32_loaddqudi512_mask((const long long*)first, Quads{}, bits(mask)));
    else if constexpr (sizeof(V) == 64) return V(__builtin_ia32_loaddqusi512_mask((const int*)first, Words{}, bits(mask)));
    else
#endif
    if constexpr (sizeof(V) == 32) return V(__builtin_ia32_maskloadd256((const Words*)first, Words(convert<MaskOf<V>>(mask))));
    else return V(__builtin_ia32_maskloadd((const Words*)first, Words(convert<MaskOf<V>>(mask))));
  }
#endif
  else return all(mask) ? load<V, step>(first) : each_lane<V>(mask, [&](int lane) SDFG_LAMBDA { return first[lane * step]; });
}

template <int step, class V, class M> SDFG_LANEWISE void store(Element<V>* first, V a, M mask) {
  if constexpr (step == -1) store<1>(first - (lanes<V> - 1), reverse(a), reverse(mask));
#ifdef __AVX512DQ__
  else if constexpr (sizeof(V) == 64 && lanes<V> == 8) __builtin_ia32_storedqudi512_mask((long long*)first, Vector<long long, 8>(a), bits(mask));
  else if constexpr (sizeof(V) == 64) __builtin_ia32_storedqusi512_mask((int*)first, Vector<int, 16>(a), bits(mask));
#endif
  else if (all(mask)) store<1>(first, a);  // Masked stores are slow on many CPUs.
#ifdef __AVX2__
  else if constexpr (has_masked_moves<V>) {
    using Quads = Vector<long long, sizeof(V) / 8>;
    using Words = Vector<int, sizeof(V) / 4>;
    const auto on = convert<MaskOf<V>>(mask);
    if constexpr (sizeof(V) == 32 && lanes<V> == 4) __builtin_ia32_maskstoreq256((Quads*)first, Quads(on), Quads(a));
    else if constexpr (sizeof(V) == 32) __builtin_ia32_maskstored256((Words*)first, Words(on), Words(a));
    else __builtin_ia32_maskstored((Words*)first, Words(on), Words(a));
  }
#endif
  else each(mask, [&](int lane) SDFG_LAMBDA { first[lane] = a[lane]; });
}

// For an array that no other thread has, in which the lanes that are off may store their old values again.
template <class V, class M> SDFG_LANEWISE void store_blended(Element<V>* first, V a, M mask) {
  if constexpr (sizeof(V) == 64) store<1>(first, a, mask);  // There, masks cost nothing.
  else store<1>(first, blend(mask, a, load<V, 1>(first)));
}
template <class V, class M> SDFG_LANEWISE void store_blended(Element<V>* first, V a, M mask, M room) {
  if (__builtin_expect(all(room), true)) store_blended(first, a, mask);
  else store<1>(first, a, mask);
}

// In memory, truth is a byte of 1.
template <class V, int step, class... M> SDFG_LANEWISE V load(const bool* first, M... mask) {
  return -convert<V>(load<Vector<int8_t, lanes<V>>, step>(reinterpret_cast<const int8_t*>(first), mask...));
}
template <int step, class V, class... M> SDFG_LANEWISE void store(bool* first, V a, M... mask) {
  store<step>(reinterpret_cast<int8_t*>(first), convert<Vector<int8_t, lanes<V>>>(-a), mask...);
}

#define SDFG_FOLD(name, result)                                               \
  template <class V, int half = lanes<V> / 2> SDFG_LANEWISE auto fold_##name(V a) { \
    const V b = swap<half>(a, Below<lanes<V>>());                             \
    if constexpr (half == 1) return Element<V>(V(result)[0]);                 \
    else return fold_##name<V, half / 2>(result);                             \
  }
SDFG_FOLD(add, a + b) SDFG_FOLD(mul, a * b) SDFG_FOLD(bitand, a & b) SDFG_FOLD(bitor, a | b) SDFG_FOLD(bitxor, a ^ b)
SDFG_FOLD(min, sdfg::min(a, b)) SDFG_FOLD(max, sdfg::max(a, b)) SDFG_FOLD(fmin, sdfg::fmin(a, b)) SDFG_FOLD(fmax, sdfg::fmax(a, b))
template <class M> SDFG_LANEWISE bool fold_and(M mask) { return all(mask); }
template <class M> SDFG_LANEWISE bool fold_or(M mask) { return any(mask); }

using sdfg::fmax, sdfg::fmin, sdfg::max, sdfg::min;
template <class V> SDFG_LANEWISE V copysign(V size, V sign) {
  const auto bit = MaskOf<V>(-V{});
  return V((MaskOf<V>(size) & ~bit) | (MaskOf<V>(sign) & bit));
}
template <class V> SDFG_LANEWISE V abs(V a) {
  if constexpr (is_integer<Element<V>>) return a < 0 ? -a : a;
  else return V(MaskOf<V>(a) & ~MaskOf<V>(-V{}));
}
template <class V> SDFG_LANEWISE MaskOf<V> isnan(V a) { return a != a; }
template <class V> SDFG_LANEWISE MaskOf<V> isinf(V a) { return abs(a) == __builtin_inff(); }
template <class V> SDFG_LANEWISE MaskOf<V> isfinite(V a) { return abs(a) < __builtin_inff(); }

// The divisor is a positive constant.
template <class V> SDFG_LANEWISE V floordiv(V a, V b) { return a / b + V(a - a / b * b < 0); }
template <class V> SDFG_LANEWISE V mod(V a, V b) { return a - floordiv(a, b) * b; }

// The same products as for a scalar.
template <int exponent, class V> SDFG_LANEWISE V power(V base) {
  V result = splat<V>(1);
  for (int left = exponent < 0 ? -exponent : exponent; left; left /= 2, base *= base)
    if (left % 2) result *= base;
  return exponent < 0 ? 1 / result : result;
}
}  // namespace sdfg::v
