#include "buffer.hpp"
#include "spares.hpp"
namespace sdfg {
extern "C" int posix_memalign(void**, __SIZE_TYPE__, __SIZE_TYPE__) noexcept;

constexpr int64_t smallest_kept = 64 << 10, huge_page = 2 << 20, header = 64;

// Large blocks would all start at one place in a page, and so their elements would meet in the sets of the caches.
static int64_t stagger(int64_t bytes) {
  static unsigned turn;
  const int64_t step = bytes >= 2 * huge_page ? 4096 + 320 : bytes >= smallest_kept ? 320 : 0;
  return step ? __atomic_fetch_add(&turn, 1, __ATOMIC_RELAXED) % 12 * step : 0;
}

// Kept out of line, so that the compiler knows the result to overlap nothing.
__attribute__((malloc, noinline)) void* allocate(int64_t length, int64_t element_size) {
  constexpr int use_huge_pages = 14;
  int64_t bytes;
  if (__builtin_mul_overflow(length > 0 ? length : 1, element_size, &bytes) || bytes > INT64_MAX / 2) return nullptr;
  int64_t* block = bytes >= smallest_kept ? spares::take(bytes) : nullptr;
  if (!block) {
    const bool is_large = bytes >= 2 * huge_page;
    const int64_t offset = stagger(bytes);
    void* memory;
    if (posix_memalign(&memory, is_large ? huge_page : 64, offset + header + bytes) != 0) {
      if (bytes >= smallest_kept) spares::put(nullptr);
      return nullptr;
    }
    if (is_large) advise(memory, offset + header + bytes, use_huge_pages);
    block = static_cast<int64_t*>(memory) + offset / sizeof(int64_t);
    block[0] = bytes, block[1] = offset;
  }
  return block + header / sizeof(int64_t);
}

__attribute__((noinline)) void give_back(void* data) {
  int64_t* block = static_cast<int64_t*>(data) - header / sizeof(int64_t);
  if (*block >= smallest_kept) spares::put(block);
  else free_block(block);
}

void release_memory() { spares::release(); }
}  // namespace sdfg
