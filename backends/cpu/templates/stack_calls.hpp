// What the program sees of `stacks.hpp`. Each object has a copy, so state belongs there and not here.
namespace sdfg {
// Runs work that needs so many bytes of stack: on the thread's own, whose size its owner chose, or else on a new one.
// False if there is no memory for that.
SDFG_ONCE bool with_stack(uintptr_t bytes, const void* work, void (*run)(const void*));

template <class Work> static inline bool with_stack(uintptr_t bytes, const Work& work) {
  return with_stack(bytes, &work, [](const void* given) { (*static_cast<const Work*>(given))(); });
}
}  // namespace sdfg
