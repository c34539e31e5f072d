// Conflict resolution with the interface of DaCe's, on the host. Each function gives the old value.
namespace dace {
enum class ReductionType { Custom, Min, Max, Sum, Product, Logical_And, Bitwise_And, Logical_Or, Bitwise_Or, Logical_Xor, Bitwise_Xor, Exchange = 13 };

template <class T> struct wcr_custom {
  template <class Fold> static T reduce(Fold fold, T* element, const T& value) {
    const T old = *element;
    *element = fold(old, value);
    return old;
  }
  template <class Fold> static T reduce_atomic(Fold fold, T* element, const T& value) {
    T old;
    if constexpr (sizeof(T) <= 8) {
      __atomic_load(element, &old, __ATOMIC_RELAXED);
      for (T next = fold(old, value); !__atomic_compare_exchange(element, &old, &next, true, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED);) next = fold(old, value);
    } else {
      static bool is_locked;
      while (__atomic_test_and_set(&is_locked, __ATOMIC_ACQUIRE)) {}
      old = reduce(fold, element, value);
      __atomic_clear(&is_locked, __ATOMIC_RELEASE);
    }
    return old;
  }
};

template <ReductionType kind, class T> struct wcr_fixed {
  T operator()(const T& a, const T& b) const {
    using K = ReductionType;
    static_assert(kind != K::Custom);
    if constexpr (kind == K::Min) return ::min(a, b);
    else if constexpr (kind == K::Max) return ::max(a, b);
    else if constexpr (kind == K::Sum) return a + b;
    else if constexpr (kind == K::Product) return a * b;
    else if constexpr (kind == K::Logical_And) return a && b;
    else if constexpr (kind == K::Bitwise_And) return a & b;
    else if constexpr (kind == K::Logical_Or) return a || b;
    else if constexpr (kind == K::Bitwise_Or) return a | b;
    else if constexpr (kind == K::Logical_Xor) return a != b;
    else if constexpr (kind == K::Bitwise_Xor) return a ^ b;
    else return b;
  }
  static T reduce(T* element, const T& value) { return wcr_custom<T>::reduce(wcr_fixed(), element, value); }
  static T reduce_atomic(T* element, const T& value) { return wcr_custom<T>::reduce_atomic(wcr_fixed(), element, value); }
};
template <ReductionType kind, class T> using _wcr_fixed = wcr_fixed<kind, T>;
}  // namespace dace
