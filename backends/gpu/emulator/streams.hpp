// The order among the emulated streams. All work is done at once, so a vector clock tells what a GPU would have ordered.
#pragma once
#include <stdint.h>

namespace sdfg::emulator {
constexpr int most_streams = 8;  // Further ones share a place, which can only hide a fault.

// For each stream, how much of its work comes before some point.
struct Clock {
  int64_t ticks[most_streams];

  void follow(const Clock& other) {
    for (int at = 0; at < most_streams; ++at) ticks[at] = ticks[at] < other.ticks[at] ? other.ticks[at] : ticks[at];
  }
  bool follows(const Clock& other) const {
    for (int at = 0; at < most_streams; ++at)
      if (ticks[at] < other.ticks[at]) return false;
    return true;
  }
};
static Clock host_clock, stream_clocks[most_streams];
static int active_stream;

static Clock& clock_of(const void* stream) { return stream_clocks[uintptr_t(stream) % most_streams]; }

static Clock& enqueue_on(const void* stream) {
  Clock& clock = clock_of(stream);
  clock.follow(host_clock);
  ++clock.ticks[active_stream = &clock - stream_clocks];
  return clock;
}

struct Uses {
  Clock reads, writes;

  // By the work that was queued last. False if it may run at the same time as a use that conflicts with it.
  bool add(bool is_write) {
    const Clock& now = stream_clocks[active_stream];
    const bool is_ordered = now.follows(writes) && (!is_write || now.follows(reads));
    (is_write ? writes : reads).ticks[active_stream] = now.ticks[active_stream];
    return is_ordered;
  }
};

// Only a wait of the host makes work pass.
extern "C" bool sdfg_emulator_is_busy(const void* stream) { return !host_clock.follows(clock_of(stream)); }

struct Marker {
  double milliseconds;
  Clock clock;
};
enum CaptureStatus { not_capturing };
}  // namespace sdfg::emulator
