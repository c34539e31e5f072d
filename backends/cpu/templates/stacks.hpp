#include "stack_calls.hpp"
// Calls a function with one argument on the stack that ends at an address. Debuggers can follow it back.
#if defined(__x86_64__)
#define SDFG_SWITCH                                                                                        \
  "push %rbp\n.cfi_def_cfa_offset 16\n.cfi_offset %rbp, -16\nmov %rsp, %rbp\n.cfi_def_cfa_register %rbp\n" \
  "mov %rdx, %rsp\ncall *%rsi\nleave\n.cfi_def_cfa %rsp, 8\nret\n"
#elif defined(__aarch64__)
#define SDFG_SWITCH                                                                                              \
  "stp x29, x30, [sp, -16]!\nmov x29, sp\n.cfi_def_cfa x29, 16\n.cfi_offset x29, -16\n.cfi_offset x30, -8\n"     \
  "mov sp, x2\nblr x1\nmov sp, x29\nldp x29, x30, [sp], 16\nret\n"
#endif
#ifdef SDFG_SWITCH
extern "C" __attribute__((visibility("hidden"))) void sdfg_switch_stack_1(const void*, void (*)(const void*), char*);
__asm__(".ifndef sdfg_switch_stack_1\n.pushsection .text.sdfg_switch_stack_1, \"axG\", %progbits, sdfg_switch_stack_1, comdat\n"
        ".weak sdfg_switch_stack_1\n.hidden sdfg_switch_stack_1\n.type sdfg_switch_stack_1, %function\n.balign 16\n"
        "sdfg_switch_stack_1:\n.cfi_startproc\n" SDFG_SWITCH ".cfi_endproc\n.popsection\n.endif");
#else
static inline void sdfg_switch_stack_1(const void* work, void (*run)(const void*), char*) { run(work); }
#endif

namespace sdfg {
uintptr_t this_thread() noexcept __asm__("pthread_self");
int read_attributes(uintptr_t, void*) noexcept __asm__("pthread_getattr_np");
int read_stack(const void*, uintptr_t*, uintptr_t*) noexcept __asm__("pthread_attr_getstack");
int free_attributes(void*) noexcept __asm__("pthread_attr_destroy");

// The one that this thread is on.
static __thread struct { uintptr_t bottom, size; } stack;

__attribute__((noinline)) static bool has_room(uintptr_t bytes) {
  if (int64_t attributes[16]; !stack.size && read_attributes(this_thread(), attributes) == 0)
    read_stack(attributes, &stack.bottom, &stack.size), free_attributes(attributes);
  const uintptr_t room = uintptr_t(__builtin_frame_address(0)) - stack.bottom;
  return bytes <= room && room <= stack.size;
}

__attribute__((noinline)) bool with_stack(uintptr_t bytes, const void* work, void (*run)(const void*)) {
  if (has_room(bytes)) return run(work), true;
  const uintptr_t size = (bytes + (8 << 20)) & -64;
  const Buffer<char> memory(size);
  if (!memory.data) return false;
  const auto outer = stack;
  stack = {uintptr_t(memory.data), size};
  sdfg_switch_stack_1(work, run, memory.data + size);
  stack = outer;
  return true;
}
}  // namespace sdfg
