// A launch runs twice: with its threads in reverse order and other garbage in fresh memory, then forwards.
// A correct kernel leaves the same bits both times, but for the rounding that follows from the order of its atomics.
#pragma once
#include "threads.hpp"

namespace sdfg::emulator {
constexpr uint32_t other_garbage = 0x40490fdb;  // A modest number in both floating-point types.

struct Record {
  const char* kernel;
  int64_t threads, count;
  Counts counts;
};
static List<Record> records;

// Takes the oldest record since the last call; the name is null if there is none.
extern "C" Record sdfg_emulator_next_launch() {
  static int taken;
  if (taken < records.size) return records.items[taken++];
  return taken = records.size = 0, Record{};
}

static bool has_atomics;

// Whether two results differ by no more than the rounding of sums as large as the array's largest number.
template <class T> static bool round_alike(const char* first, const char* second, size_t bytes, const char* is_exempt) {
  const T *a = reinterpret_cast<const T*>(first), *b = reinterpret_cast<const T*>(second);
  T largest = 0, gap = 0;
  for (size_t at = 0; at < bytes / sizeof(T); ++at) {
    if (isfinite(b[at])) largest = fmax(largest, fabs(b[at]));
    if (is_exempt[at * sizeof(T)] || !memcmp(a + at, b + at, sizeof(T))) continue;
    if (!isfinite(a[at] - b[at])) return false;
    gap = fmax(gap, fabs(a[at] - b[at]));
  }
  return gap <= largest * (sizeof(T) == 4 ? 1e-4 : 1e-11);
}
using Comparison = bool (*)(const char*, const char*, size_t, const char*);
template <class T> static auto comparison_of(const T*, ...) -> Comparison { return nullptr; }
template <class T> static auto comparison_of(const T* z, int) -> decltype(z->re, Comparison()) { return round_alike<decltype(z->re)>; }
static Comparison comparison_of(const float*, int) { return round_alike<float>; }
static Comparison comparison_of(const double*, int) { return round_alike<double>; }

// An allocation that a kernel was given, with what it held before and after the first run.
struct Operand {
  Region region;
  size_t element_size;
  bool is_written;
  Comparison are_close;
  char *before, *first_result, *may_differ;

  bool is_fresh(const char* content, size_t at, uint32_t garbage) const {
    const uint32_t pattern[] = {garbage, garbage, garbage, garbage};
    return element_size >= 4 && !memcmp(content + at, pattern, element_size);
  }
  void prepare() {
    region.allow(PROT_READ | PROT_WRITE);
    before = static_cast<char*>(memcpy(calloc(3, region.bytes), region.data, region.bytes));
    first_result = before + region.bytes, may_differ = first_result + region.bytes;
    for (size_t at = 0; at + element_size <= region.bytes; at += element_size)
      if (is_fresh(before, at, poison)) fill(region.data + at, element_size, other_garbage);
  }
  void rewind() {
    memcpy(first_result, region.data, region.bytes);
    memcpy(region.data, before, region.bytes);
  }
  void finish() {
    bool differs = false;
    for (size_t at = 0; is_written && at + element_size <= region.bytes; at += element_size) {
      if (is_fresh(region.data, at, poison) && is_fresh(first_result, at, other_garbage)) memset(may_differ + at, 1, element_size);
      differs |= !may_differ[at] && memcmp(region.data + at, first_result + at, element_size);
    }
    if (differs && !(has_atomics && are_close && are_close(first_result, region.data, region.bytes, may_differ)))
      report("the result of %s depends on the order of its threads, or on memory that was never written; is a barrier or an upload missing?", kernel_name);
    if (region.was_underrun()) report("%s writes before the start of an array", kernel_name);
    free(before);
    region.allow(PROT_NONE);
  }
};
static List<Operand> operands;

template <class T> static void note_argument(T) {}
template <class T> static void note_argument(T* pointer) {
  constexpr bool is_written = !__is_same(T, const T);
  Region* region = region_near(pointer);
  if (!region) return (void)report("%s is given a pointer to the host's memory", kernel_name);
  region->note_use(is_written);
  for (auto& operand : operands)
    if (operand.region.data == region->data) return (void)(operand.is_written |= is_written);
  operands.add({*region, sizeof(T), is_written, comparison_of(pointer, 0)});
}

static void run_grid(bool is_reversed, uint32_t garbage, Counts* counts) {
  const int64_t blocks = int64_t(gridDim.x) * gridDim.y * gridDim.z;
  for (int64_t at = 0; at < blocks; ++at) {
    const int64_t block = is_reversed ? blocks - 1 - at : at;
    blockIdx = dim3(block % gridDim.x, block / gridDim.x % gridDim.y, block / gridDim.x / gridDim.y);
    sample_block(counts, block, blocks), run_block(is_reversed, garbage);
  }
}

static bool is_legal(dim3 grid, dim3 block) {
  const bool is_empty = !grid.x || !grid.y || !grid.z || !block.x || !block.y || !block.z;
  const bool has_large_block = uint64_t(block.x) * block.y * block.z > most_threads || block.z > 64;
  return !is_empty && !has_large_block && uint64_t(grid.x) * block.x <= UINT32_MAX && grid.x <= INT32_MAX && grid.y <= 65535 && grid.z <= 65535;
}

static void run_both_ways(dim3 grid, dim3 block) {
  if (!is_legal(grid, block))
    report("%s is launched with a grid of (%u, %u, %u) and blocks of (%u, %u, %u)", kernel_name, grid.x, grid.y, grid.z, block.x, block.y, block.z);
  if (fault[0]) return;
  const int64_t threads = int64_t(grid.x) * grid.y * grid.z * block.x * block.y * block.z;
  Record* record = records.begin();
  while (record != records.end() && (strcmp(record->kernel, kernel_name) || record->threads != threads)) ++record;
  if (record == records.end()) record = &records.add({kernel_name, threads});
  ++record->count;

  gridDim = grid, blockDim = block, has_atomics = false;
  note_atomic = [](const void* place, size_t bytes) {
    if (is_counting) return;
    has_atomics = true;
    for (auto& operand : operands)
      if (operand.region.holds(place, bytes)) memset(operand.may_differ + (static_cast<const char*>(place) - operand.region.data), 1, bytes);
  };
  for (auto& operand : operands) is_counting ? operand.region.allow(PROT_READ | PROT_WRITE) : operand.prepare();
  is_in_kernel = true;
  if (!_setjmp(abandon)) {
    if (!is_counting) {
      run_grid(true, other_garbage, nullptr);
      for (auto& operand : operands) operand.rewind();
    }
    run_grid(false, poison, &record->counts);
  } else {
    for (auto& fiber : fibers) fiber.has_started = false;
  }
  is_in_kernel = is_tracing = false;
  for (auto& operand : operands) is_counting ? operand.region.allow(PROT_NONE) : operand.finish();
}

// A class, since braces evaluate its arguments in order.
struct Launch {
  Error status;

  template <class... Parameters> Launch(void (*kernel)(Parameters...), dim3 grid, dim3 block, Parameters... arguments) {
    const auto call = [&] { kernel(arguments...); };
    work_data = &call, work = [](const void* data) { (*static_cast<decltype(&call)>(data))(); };
    operands.size = 0;
    (note_argument(arguments), ...);
    run_both_ways(grid, block);
    status = emulator::status();
  }
};
}  // namespace sdfg::emulator
