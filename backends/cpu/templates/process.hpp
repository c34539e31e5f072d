// The linkage of a helper that a library has once. A build in several objects defines another.
#ifndef SDFG_ONCE
#define SDFG_ONCE __attribute__((unused)) static
#endif

// A pointer to state that starts as zero bytes. Libraries that are linked together share it, and Python's loader points
// all of its libraries to the same. A unique symbol would do so for `dlopen` too, but its library could never be
// unloaded. Another layout needs another name.
#define SDFG_SHARED(Type, name) \
  static Type name##_own;       \
  extern "C" { __attribute__((weak, visibility("default"))) Type* name = &name##_own; }

namespace sdfg {
int at_fork(void (*before)(), void (*in_parent)(), void (*in_child)()) noexcept __asm__("pthread_atfork");
int let_others_run() noexcept __asm__("sched_yield");

// Zero bytes are a free one.
struct SpinLock {
  bool is_taken;

  void lock() {
    while (__atomic_test_and_set(&is_taken, __ATOMIC_ACQUIRE)) let_others_run();
  }
  void unlock() { __atomic_clear(&is_taken, __ATOMIC_RELEASE); }
};
}  // namespace sdfg
