// A variable of zero bytes that all generated libraries in a process share, however they were loaded. Another layout
// needs another name.
#define SDFG_PER_PROCESS(Type, name, bytes)                                                                    \
  extern "C" __attribute__((visibility("default"))) Type name;                                                 \
  static_assert(sizeof(Type) <= bytes);                                                                        \
  __asm__(".ifndef " #name "\n.pushsection .bss." #name ", \"awG\", %nobits, " #name ", comdat\n.weak " #name  \
          "\n.type " #name ", %gnu_unique_object\n.size " #name ", " #bytes "\n.balign 128\n" #name ": .zero " \
          #bytes "\n.popsection\n.endif");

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
