// The emulated device's memory, and the runtime's functions.
//
// Each allocation has pages of its own, which can be touched only by a copy or by a kernel that was given them.
#pragma once
#include <math.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "streams.hpp"

#define SDFG_EMULATED 1

namespace sdfg::emulator {
enum Error { success, faulty, no_memory, not_ready };
enum MemoryType { on_host, on_device };
struct PointerAttributes {
  MemoryType type;
  int device;
};

// A NaN in both floating-point types.
constexpr uint32_t poison = 0x7ffda5a5;
constexpr size_t page = 64 << 10, guard = 16 * page;

template <class T> struct List {
  T* items;
  int size;

  T& add(T item) {
    if (!(size & (size - 1))) items = static_cast<T*>(realloc(items, (size ? 2 * size : 1) * sizeof(T)));
    return items[size++] = item;
  }
  T* begin() { return items; }
  T* end() { return items + size; }
};

// As on a GPU, the first fault makes every later call fail. Here the next call of the program starts afresh.
static char fault[300];
static Error report(const char* format, ...) {
  va_list values;
  va_start(values, format);
  if (!fault[0]) vsnprintf(fault, sizeof fault, format, values);
  va_end(values);
  return faulty;
}
static Error status() { return fault[0] ? faulty : success; }

static void fill(char* data, size_t bytes, uint32_t word) {
  for (size_t at = 0; at < bytes; ++at) data[at] = word >> 8 * (uintptr_t(data + at) % 4);
}

// The data end where the pages do, so that the first byte beyond them faults.
struct Region {
  char *pages, *data;
  size_t bytes;
  Uses uses;

  void note_use(bool is_write) {
    if (!uses.add(is_write)) report("two streams use an array on the device, and neither waits for the other");
  }
  size_t room() const { return data + bytes - pages; }
  bool holds(const void* start, size_t length) const { return start >= data && static_cast<const char*>(start) + length <= data + bytes; }
  bool is_near(const void* place) const { return place >= pages - guard && place < data + bytes + guard; }
  void allow(int access) const { mprotect(pages, room(), access); }
  bool was_underrun() const {
    for (size_t back = 4; back <= 256 && back <= size_t(data - pages); back += 4)
      if (memcmp(data - back, &poison, 4)) return true;
    return false;
  }
};
static List<Region> regions;

static Region* region_near(const void* place) {
  for (auto& region : regions)
    if (region.is_near(place)) return &region;
  return nullptr;
}

static const char* kernel_name = "a kernel";
static bool is_in_kernel;
static jmp_buf abandon;
static struct sigaction earlier_action;

static void on_fault(int signal, siginfo_t* info, void*) {
  Region* region = region_near(info->si_addr);
  if (is_in_kernel) {
    report("%s reads or writes outside the arrays that it was given", kernel_name);
    _longjmp(abandon, 1);
  } else if (region && region->holds(info->si_addr, 1)) {
    report("the host reads or writes the device's memory");
    region->allow(PROT_READ | PROT_WRITE);
  } else {
    sigaction(signal, &earlier_action, nullptr);
  }
}

static void catch_faults() {
  struct sigaction action = {}, present;
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO | SA_NODEFER;
  sigaction(SIGSEGV, &action, &present);
  if (present.sa_sigaction != on_fault) earlier_action = present;
}

extern "C" void sdfg_emulator_leave() { sigaction(SIGSEGV, &earlier_action, nullptr); }

// Like one into pinned memory, a download arrives only when the host waits.
struct Download {
  char *to, *content;
  size_t bytes;
};
static List<Download> downloads;

static Error deliver() {
  for (auto& download : downloads) memcpy(download.to, download.content, download.bytes), free(download.content);
  downloads.size = 0;
  return status();
}

static bool has_poison(const char* data, size_t bytes) {
  const uint32_t pattern[] = {poison, poison};
  const size_t length = bytes < 8 ? 4 : 8;
  for (size_t at = 0; at + length <= bytes; at += 4)
    if (!memcmp(data + at, pattern, length)) return true;
  return false;
}

static Error copy_rows(char* to, size_t to_pitch, const char* from, size_t from_pitch, size_t width, size_t rows) {
  Region *target = region_near(to), *source = region_near(from);
  if (width > to_pitch || width > from_pitch) return report("a copy has rows that overlap");
  if ((target && !target->holds(to, (rows - 1) * to_pitch + width)) || (source && !source->holds(from, (rows - 1) * from_pitch + width)))
    return report("a copy goes beyond an array on the device");
  for (auto& download : downloads)  // The stream keeps its order.
    if (!source && download.to < from + (rows - 1) * from_pitch + width && from < download.to + download.bytes) {
      deliver();
      break;
    }
  if (target) target->note_use(true), target->allow(PROT_READ | PROT_WRITE);
  if (source) source->note_use(false), source->allow(PROT_READ | PROT_WRITE);
  for (size_t row = 0; row < rows; ++row, to += to_pitch, from += from_pitch) {
    if (source && !target && has_poison(from, width)) report("a download has values that were never written, or were made from such; is an upload missing?");
    memmove(target ? to : downloads.add({to, static_cast<char*>(malloc(width)), width}).content, from, width);
  }
  if (target) target->allow(PROT_NONE);
  if (source) source->allow(PROT_NONE);
  return status();
}
}  // namespace sdfg::emulator

using SDFG_API(Error_t) = sdfg::emulator::Error;
using SDFG_API(Event_t) = sdfg::emulator::Marker*;
using SDFG_API(Stream_t) = void*;
using SDFG_API(StreamCaptureStatus) = sdfg::emulator::CaptureStatus;
constexpr auto SDFG_API(StreamCaptureStatusNone) = sdfg::emulator::not_capturing;
constexpr auto SDFG_API(ErrorNotReady) = sdfg::emulator::not_ready;
constexpr auto SDFG_API(Success) = sdfg::emulator::success;
constexpr auto SDFG_API(MemoryTypeDevice) = sdfg::emulator::on_device;
constexpr int SDFG_API(MemcpyDefault) = 4, SDFG_API(EventDisableTiming) = 2;

namespace sdfg::emulator {
extern "C" {
Error SDFG_API(GetDeviceCount)(int* count) { return fault[0] = 0, catch_faults(), *count = 1, success; }
Error SDFG_API(GetDevice)(int* device) { return *device = 0, success; }
Error SDFG_API(GetLastError)() { return status(); }
const char* SDFG_API(GetErrorString)(Error error) { return error == no_memory ? "out of memory" : fault; }
Error SDFG_API(DeviceSynchronize)() {
  for (auto& clock : stream_clocks) host_clock.follow(clock);
  return deliver();
}
Error SDFG_API(StreamSynchronize)(void* stream) { return host_clock.follow(clock_of(stream)), deliver(); }
Error SDFG_API(StreamWaitEvent)(void* stream, Marker* event, int) { return clock_of(stream).follow(event->clock), success; }
Error SDFG_API(StreamIsCapturing)(void*, CaptureStatus* status) { return *status = not_capturing, success; }

Error SDFG_API(Malloc)(void** data, size_t bytes) {
  const size_t room = (bytes + page - 1) / page * page;
  char* start = static_cast<char*>(mmap(nullptr, room + 2 * guard, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  if (start == MAP_FAILED) return no_memory;
  if (mprotect(start + guard, room, PROT_READ | PROT_WRITE)) return munmap(start, room + 2 * guard), no_memory;
  const Region& region = regions.add({start + guard, start + guard + room - bytes, bytes});
  const size_t before = room - bytes < 256 ? room - bytes : 256;
  fill(region.data - before, before + bytes, poison);
  region.allow(PROT_NONE);
  return *data = region.data, success;
}

Error SDFG_API(Free)(void* data) {
  Region* region = region_near(data);
  if (!region || region->data != data) return data ? report("memory is freed that was not allocated") : success;
  munmap(region->pages - guard, region->room() + 2 * guard);
  *region = regions.items[--regions.size];
  return status();
}

Error SDFG_API(PointerGetAttributes)(PointerAttributes* attributes, const void* pointer) {
  return *attributes = {region_near(pointer) ? on_device : on_host, 0}, success;
}

Error SDFG_API(Memcpy2DAsync)(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t rows, int, void* stream) {
  enqueue_on(stream);
  return copy_rows(static_cast<char*>(to), to_pitch, static_cast<const char*>(from), from_pitch, width, rows);
}
Error SDFG_API(MemcpyAsync)(void* to, const void* from, size_t bytes, int, void* stream) {
  enqueue_on(stream);
  return copy_rows(static_cast<char*>(to), bytes, static_cast<const char*>(from), bytes, bytes, 1);
}
Error SDFG_API(MemsetAsync)(void* to, int byte, size_t bytes, void* stream) {
  enqueue_on(stream);
  char* content = static_cast<char*>(memset(malloc(bytes), byte, bytes));
  const Error error = copy_rows(static_cast<char*>(to), bytes, content, bytes, bytes, 1);
  return free(content), error;
}

Error SDFG_API(EventCreate)(Marker** event) { return *event = new Marker(), success; }
Error SDFG_API(EventCreateWithFlags)(Marker** event, int) { return SDFG_API(EventCreate)(event); }
Error SDFG_API(EventDestroy)(Marker* event) { return delete event, success; }
Error SDFG_API(EventQuery)(Marker* event) { return host_clock.follows(event->clock) ? success : not_ready; }
Error SDFG_API(EventSynchronize)(Marker* event) { return host_clock.follow(event->clock), deliver(); }
Error SDFG_API(EventElapsedTime)(float* elapsed, Marker* start, Marker* stop) { return *elapsed = stop->milliseconds - start->milliseconds, success; }
Error SDFG_API(EventRecord)(Marker* event, void* stream) {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return *event = {now.tv_sec * 1e3 + now.tv_nsec / 1e6, clock_of(stream)}, success;
}
}
}  // namespace sdfg::emulator

#define SDFG_EXPORT(name) using sdfg::emulator::SDFG_API(name);
SDFG_EXPORT(GetDeviceCount) SDFG_EXPORT(GetDevice) SDFG_EXPORT(GetLastError) SDFG_EXPORT(GetErrorString)
SDFG_EXPORT(DeviceSynchronize) SDFG_EXPORT(Malloc) SDFG_EXPORT(Free) SDFG_EXPORT(PointerGetAttributes)
SDFG_EXPORT(Memcpy2DAsync) SDFG_EXPORT(MemcpyAsync) SDFG_EXPORT(MemsetAsync) SDFG_EXPORT(EventCreate)
SDFG_EXPORT(EventDestroy) SDFG_EXPORT(EventSynchronize) SDFG_EXPORT(EventElapsedTime) SDFG_EXPORT(EventRecord)
SDFG_EXPORT(EventCreateWithFlags) SDFG_EXPORT(EventQuery) SDFG_EXPORT(StreamSynchronize) SDFG_EXPORT(StreamWaitEvent)
SDFG_EXPORT(StreamIsCapturing)
