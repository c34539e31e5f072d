// What a GPU's counters would say of a kernel. The compiler reports each block of code and each access of a thread, and
// the traces of a warp's lanes are then merged as in lockstep: those that are furthest behind in the code go first.
#pragma once
#include "memory.hpp"

extern "C" __attribute__((weak, visibility("hidden"))) char __start_sdfg_shared[], __stop_sdfg_shared[];

namespace sdfg::emulator {
// A request is one access of a warp. A sector is moved unless the warp has used it lately.
struct Counts {
  double requests, sectors, requested_bytes, moved_sectors, used_bytes, shared_requests, bank_conflicts, steps, active_lanes, atomics;
};

#ifndef SDFG_COUNTING
constexpr bool is_counting = false;
static bool is_tracing;
static void trace(int, const char*) {}
static void merge_traces(int) {}
static void sample_block(Counts*, int64_t, int64_t) {}
static void count_atomic() {}
#else
constexpr bool is_counting = true;  // Each launch then runs once, and its results are not compared.
constexpr int sector_bytes = 32, banks = 32, bank_bytes = 4, sampled_blocks = 6, longest_trace = 1 << 17;
constexpr int kept_sectors = 128;  // A warp's share of the first cache, on a full multiprocessor.

// A block of code has no `bytes`. `frame` is lower in a function that has been called.
struct Event {
  const char *code, *place;
  uint32_t frame, bytes;
};
static List<Event> traces[SDFG_WARP_SIZE], *tracing;
static volatile bool is_tracing;  // The optimizer does not see the hooks that read it.
static const char* stack_of_fiber;
static Counts* counts;
static double weight;  // The blocks that this one stands for.

static void sample_block(Counts* of_kernel, int64_t block, int64_t blocks) {
  const int64_t every = (blocks + sampled_blocks - 1) / sampled_blocks | 1, first = every / 2 < blocks ? every / 2 : 0;
  counts = block % every == first ? of_kernel : nullptr, weight = double(blocks) / ((blocks - first - 1) / every + 1);
}
static void trace(int lane, const char* stack) { tracing = traces + lane, stack_of_fiber = stack, is_tracing = counts; }
static void count_atomic() {
  if (counts) counts->atomics += weight;
}

static bool is_shared(const char* place) { return place >= __start_sdfg_shared && place < __stop_sdfg_shared; }

__attribute__((noinline)) static void keep(Event event) {
  if (tracing->size < longest_trace && (!event.bytes || is_shared(event.place) || region_near(event.place))) tracing->add(event);
}

struct Sector {
  uintptr_t number;
  uint32_t used;  // A bit for each byte.
};

// The sectors that a warp has used lately, the latest first.
struct Cache {
  Sector sectors[kept_sectors];
  int size = 0;

  void use(Sector wanted) {
    int at = 0;
    while (at < size && sectors[at].number != wanted.number) ++at;
    const uint32_t before = at < size ? sectors[at].used : 0;
    if (at == size) counts->moved_sectors += weight, at = size < kept_sectors ? size++ : size - 1;
    counts->used_bytes += weight * __builtin_popcount(wanted.used & ~before);
    memmove(sectors + 1, sectors, at * sizeof(Sector));
    sectors[0] = {wanted.number, wanted.used | before};
  }
};

static void count_request(const Event* const* lanes, int count, Cache& cache) {
  Sector sectors[4 * SDFG_WARP_SIZE];
  int size = 0;
  for (int lane = 0; lane < count; ++lane) {
    const Region* region = region_near(lanes[lane]->place);
    if (!region) continue;
    // A real allocation starts with a sector.
    const uintptr_t first = uintptr_t(region->pages) + (lanes[lane]->place - region->data);
    for (uintptr_t byte = first; byte < first + lanes[lane]->bytes; ++byte) {
      int at = size - 1;
      while (at >= 0 && sectors[at].number != byte / sector_bytes) --at;
      if (at < 0) sectors[at = size++] = {byte / sector_bytes, 0};
      sectors[at].used |= 1u << byte % sector_bytes;
    }
  }
  counts->requests += weight, counts->sectors += weight * size;
  for (int at = 0; at < size; ++at) counts->requested_bytes += weight * __builtin_popcount(sectors[at].used), cache.use(sectors[at]);
}

// A bank gives one word in each pass. The passes beyond those that so many words need anyway are conflicts.
static void count_shared_request(const Event* const* lanes, int count) {
  uintptr_t words[16 * SDFG_WARP_SIZE];
  int size = 0, in_bank[banks] = {}, passes = 0;
  for (int lane = 0; lane < count; ++lane)
    for (uintptr_t first = uintptr_t(lanes[lane]->place), word = first / bank_bytes; word * bank_bytes < first + lanes[lane]->bytes; ++word) {
      int at = 0;
      while (at < size && words[at] != word) ++at;
      if (at == size) words[size++] = word, passes = ++in_bank[word % banks] > passes ? in_bank[word % banks] : passes;
    }
  counts->shared_requests += weight, counts->bank_conflicts += weight * (passes - (size + banks - 1) / banks);
}

static void merge_traces(int lanes) {
  int next[SDFG_WARP_SIZE] = {};
  for (Cache cache; counts;) {
    const Event* together[SDFG_WARP_SIZE];
    int owners[SDFG_WARP_SIZE], count = 0;
    for (int lane = 0; lane < lanes; ++lane) {
      if (next[lane] == traces[lane].size) continue;
      const Event *own = traces[lane].items + next[lane], *first = count ? together[0] : own;
      if (own->frame < first->frame || (own->frame == first->frame && own->code < first->code)) count = 0;
      else if (own->frame != first->frame || own->code != first->code) continue;
      together[count] = own, owners[count++] = lane;
    }
    if (!count) break;
    if (!together[0]->bytes) counts->steps += weight, counts->active_lanes += weight * count;
    else if (is_shared(together[0]->place)) count_shared_request(together, count);
    else count_request(together, count, cache);
    for (int at = 0; at < count; ++at) ++next[owners[at]];
  }
  for (auto& each : traces) each.size = 0;
}

#ifdef __clang__
#define SDFG_UNSEEN __attribute__((noinline, no_sanitize("kernel-address", "coverage")))
#else
#define SDFG_UNSEEN __attribute__((noinline, no_sanitize_address, no_sanitize_coverage))
#endif
#define SDFG_HOOK(name, place, bytes, ...)                                                                                            \
  extern "C" SDFG_UNSEEN void name(__VA_ARGS__) {                                                                                     \
    if (!is_tracing) return;                                                                                                          \
    const uint32_t frame = static_cast<const char*>(__builtin_frame_address(0)) - stack_of_fiber;                                     \
    is_tracing = false, keep({static_cast<const char*>(__builtin_return_address(0)), place, frame, uint32_t(bytes)}), is_tracing = true; \
  }
#define SDFG_HOOKS(bytes) \
  SDFG_HOOK(__asan_load##bytes##_noabort, place, bytes, const char* place) SDFG_HOOK(__asan_store##bytes##_noabort, place, bytes, const char* place)
SDFG_HOOKS(1) SDFG_HOOKS(2) SDFG_HOOKS(4) SDFG_HOOKS(8) SDFG_HOOKS(16)
SDFG_HOOK(__asan_loadN_noabort, place, bytes < 32 ? bytes : 32, const char* place, size_t bytes)
SDFG_HOOK(__asan_storeN_noabort, place, bytes < 32 ? bytes : 32, const char* place, size_t bytes)
SDFG_HOOK(__sanitizer_cov_trace_pc, nullptr, 0)
extern "C" SDFG_UNSEEN void __asan_handle_no_return() {}
extern "C" SDFG_UNSEEN void __asan_before_dynamic_init(const char*) {}
extern "C" SDFG_UNSEEN void __asan_after_dynamic_init() {}
#endif
}  // namespace sdfg::emulator
