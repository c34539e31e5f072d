#include "process.hpp"
namespace sdfg {
extern "C" int posix_memalign(void**, __SIZE_TYPE__, __SIZE_TYPE__) noexcept;

// A transient on the heap. It has no header and is never reused, so the sanitizer knows exactly where it ends.
template <class T> struct Buffer {
  T* data = nullptr;

  explicit Buffer(int64_t length) {
    void* memory;
    if (length <= INT64_MAX / 64 && !posix_memalign(&memory, 64, (length > 0 ? length : 0) * sizeof(T)))
      data = static_cast<T*>(memory);
  }
  Buffer(const Buffer&) = delete;
  ~Buffer() { release(); }
  void release() { __builtin_free(data), data = nullptr; }
};

static inline void release_memory() {}
}  // namespace sdfg
