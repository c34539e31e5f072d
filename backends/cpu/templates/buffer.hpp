#include "process.hpp"
// What the program sees of `memory.hpp`. Each object has a copy, so state belongs there and not here.

namespace sdfg {
__attribute__((malloc)) SDFG_ONCE void* allocate(int64_t length, int64_t element_size);  // Null if there is no memory.
SDFG_ONCE void give_back(void* data);
SDFG_ONCE void release_memory();

// A transient on the heap.
template <class T> struct Buffer {
  T* data;

  explicit Buffer(int64_t length) : data(static_cast<T*>(allocate(length, sizeof(T)))) {}
  Buffer(const Buffer&) = delete;
  ~Buffer() { release(); }
  void release() {
    if (data) give_back(data);
    data = nullptr;
  }
};
}  // namespace sdfg
