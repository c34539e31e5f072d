// The first touch of each page is dear, so large blocks are kept from one call to the next, up to this size each. It is
// also the most that all libraries in a process keep together, but for those whose calls follow each other closely.
#ifndef SDFG_KEPT_BYTES
#define SDFG_KEPT_BYTES (256 << 20)
#endif

SDFG_SHARED(int64_t, sdfg_kept_bytes_2)

namespace sdfg {
int advise(void*, __SIZE_TYPE__, int) noexcept __asm__("madvise");
int read_time(int, int64_t*) noexcept __asm__("clock_gettime");
int start_thread(uintptr_t*, const void*, void* (*)(void*), void*) noexcept __asm__("pthread_create");
int join_thread(uintptr_t, void**) noexcept __asm__("pthread_join");
int reset_semaphore(void*, int, unsigned) noexcept __asm__("sem_init");
int post(void*) noexcept __asm__("sem_post");
int wait_until(void*, const int64_t*) noexcept __asm__("sem_timedwait");

// A block starts with its size in bytes, and with how far it lies from the start of its allocation.
static inline void free_block(int64_t* block) { __builtin_free(reinterpret_cast<char*>(block) - block[1]); }

// Each block that `take` was asked for must come back through `put`.
namespace spares {
static int64_t* blocks[256];
static SpinLock guard;
static int64_t in_use, wake_up[8];
static uintptr_t watcher;
static bool is_watched, was_used;

static inline int64_t count(int64_t bytes) { return __atomic_add_fetch(sdfg_kept_bytes_2, bytes, __ATOMIC_RELAXED); }

// `free` alone may leave the pages resident.
__attribute__((noinline, cold)) static void trim(int64_t most, bool returns_pages = true) {
  constexpr int not_needed = 4;
  constexpr uintptr_t page = 64 << 10;
  for (auto& block : blocks) {
    if (!block || count(0) <= most) continue;
    const uintptr_t first = (uintptr_t(block) + page) & -page, end = (uintptr_t(block) + *block) & -page;
    if (returns_pages && first < end) advise(reinterpret_cast<void*>(first), end - first, not_needed);
    count(-*block), free_block(block), block = nullptr;
  }
}

// Ends after a second without calls, and takes the excess with it.
__attribute__((cold)) static void* watch(void*) {
  for (bool goes_on = true; goes_on;) {
    int64_t time[2];
    read_time(0, time), ++time[0];
    const bool is_woken = wait_until(wake_up, time) == 0;
    guard.lock();
    is_watched = goes_on = !is_woken && (in_use > 0 || was_used);
    was_used = false;
    if (!goes_on) trim(SDFG_KEPT_BYTES);
    guard.unlock();
  }
  return nullptr;
}

// A single call leaves no excess. Those that follow while the watcher runs keep theirs.
__attribute__((noinline, cold)) static void start_watching() {
  trim(SDFG_KEPT_BYTES);
  if (watcher) join_thread(watcher, nullptr);
  reset_semaphore(wake_up, 0, 0);
  was_used = false;
  if (!(is_watched = start_thread(&watcher, nullptr, watch, nullptr) == 0)) watcher = 0;
}

// The smallest that is large enough. If none is, all are freed, so that they add nothing to the peak.
__attribute__((noinline)) static int64_t* take(int64_t bytes) {
  guard.lock();
  int64_t **best = nullptr, *found = nullptr;
  for (auto& block : blocks)
    if (block && *block >= bytes && (!best || *block < **best)) best = &block;
  if (best) found = *best, *best = nullptr, count(-*found);
  else trim(0, false);
  ++in_use;
  guard.unlock();
  return found;
}

// Null stands for a block that could not be allocated.
__attribute__((noinline)) static void put(int64_t* used) {
  guard.lock();
  for (auto& block : blocks)
    if (used && !block && *used <= SDFG_KEPT_BYTES) count(*used), block = used, used = nullptr;
  was_used = true;
  if (--in_use <= 0 && !is_watched && count(0) > SDFG_KEPT_BYTES) start_watching();
  guard.unlock();
  if (used) free_block(used);
}

__attribute__((cold)) static void release() { guard.lock(), trim(0), guard.unlock(); }

// A child has none of the other threads, and would have to copy each page that it reuses.
__attribute__((constructor, cold)) static void set_up() {
  const auto start_afresh = [] { in_use = watcher = is_watched = 0, trim(0, false), guard.unlock(); };
  at_fork([] { guard.lock(); }, [] { guard.unlock(); }, start_afresh);
}

__attribute__((destructor, cold)) static void tear_down() {
  guard.lock();
  const uintptr_t thread = watcher;
  watcher = 0;
  guard.unlock();
  if (thread) post(wake_up), join_thread(thread, nullptr);
  release();
}
}  // namespace spares
}  // namespace sdfg
