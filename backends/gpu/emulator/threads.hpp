// The threads of a block, each a fiber that runs until it must wait for others.
#pragma once
#include <ucontext.h>

#include "counting.hpp"

#define __host__
#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)
// In a section of its own, which is poisoned for each block.
#define __shared__ static __attribute__((section("sdfg_shared")))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __syncthreads() sdfg::emulator::wait(sdfg::emulator::at_barrier, __COUNTER__)

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};
struct alignas(8) float2 { float x, y; };
struct alignas(16) float4 { float x, y, z, w; };
struct alignas(16) double2 { double x, y; };
static dim3 threadIdx, blockIdx, blockDim, gridDim;
constexpr int warpSize = SDFG_WARP_SIZE;

namespace sdfg::emulator {
enum State { ready, at_barrier, at_shuffle, done };
constexpr int most_threads = 1024;
constexpr size_t stack_bytes = 512 << 10;

// `detail` is which barrier it waits at, or which lane it wants the `value` of.
struct Fiber {
  jmp_buf place;
  char* stack;
  bool has_started;
  State state;
  int detail;
  uint64_t value;
};
static Fiber fibers[most_threads], *running;
static jmp_buf scheduler;
static void (*work)(const void*);
static const void* work_data;

// `swapcontext` would make a system call each time.
__attribute__((noinline, noclone)) static void wait(State state, int detail) {
  is_tracing = false, running->state = state, running->detail = detail;
  if (!_setjmp(running->place)) _longjmp(scheduler, 1);
  trace((running - fibers) % warpSize, running->stack);
}

static void serve() {
  for (trace((running - fibers) % warpSize, running->stack);;) work(work_data), wait(done, 0);
}

__attribute__((noinline)) static void resume(int thread) {
  threadIdx = dim3(thread % blockDim.x, thread / blockDim.x % blockDim.y, thread / blockDim.x / blockDim.y);
  running = &fibers[thread];
  if (_setjmp(scheduler)) return;
  if (running->has_started) _longjmp(running->place, 1);
  if (!running->stack) running->stack = static_cast<char*>(mmap(nullptr, stack_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {running->stack, 0, stack_bytes};
  makecontext(&context, serve, 0);
  running->has_started = true;
  setcontext(&context);
}

// Until each of its lanes is at a barrier or done.
static void run_warp(int first, int lanes, bool is_reversed) {
  for (Fiber* const warp = fibers + first;;) {
    int shuffling = 0;
    for (int at = 0; at < lanes; ++at) {
      const int lane = is_reversed ? lanes - 1 - at : at;
      if (warp[lane].state == ready) resume(first + lane);
      shuffling += warp[lane].state == at_shuffle;
    }
    if (!shuffling) return merge_traces(lanes);
    if (shuffling < lanes) report("in %s, only some lanes of a warp reach a shuffle", kernel_name), _longjmp(abandon, 1);
    uint64_t values[warpSize];
    for (int lane = 0; lane < lanes; ++lane) values[lane] = warp[lane].value;
    for (int lane = 0; lane < lanes; ++lane) warp[lane].value = warp[lane].detail < lanes ? values[warp[lane].detail] : poison, warp[lane].state = ready;
  }
}

static void run_block(bool is_reversed, uint32_t fresh) {
  const int threads = blockDim.x * blockDim.y * blockDim.z, warps = (threads + warpSize - 1) / warpSize;
  fill(__start_sdfg_shared, __stop_sdfg_shared - __start_sdfg_shared, fresh);
  do {
    for (int thread = 0; thread < threads; ++thread) fibers[thread].state = ready;
    for (int at = 0; at < warps; ++at) {
      const int first = (is_reversed ? warps - 1 - at : at) * warpSize;
      run_warp(first, threads - first < warpSize ? threads - first : warpSize, is_reversed);
    }
    for (int thread = 1; thread < threads; ++thread)
      if (fibers[thread].state != fibers[0].state || fibers[thread].detail != fibers[0].detail)
        report("in %s, threads 0 and %d of a block do not reach the same barrier", kernel_name, thread), _longjmp(abandon, 1);
  } while (fibers[0].state != done);
}

template <class T> static T shuffle(T value, int (*source)(int, int), int argument) {
  const int lane = (running - fibers) % warpSize, wanted = source(lane, argument);
  memcpy(&running->value, &value, sizeof value);
  wait(at_shuffle, wanted >= 0 && wanted < warpSize ? wanted : lane);
  return memcpy(&value, &running->value, sizeof value), value;
}

// Sums and products of floats depend on their order, so the elements that atomics touch are noted.
static void (*note_atomic)(const void*, size_t);
}  // namespace sdfg::emulator

#define SDFG_SHUFFLE(name, source)                                                                    \
  template <class T> static T name(T value, int by) {                                                 \
    return sdfg::emulator::shuffle(value, [](int lane, int by) { return source; }, by);               \
  }                                                                                                   \
  template <class T> static T name##_sync(unsigned, T value, int by) { return name(value, by); }
SDFG_SHUFFLE(__shfl, by)
SDFG_SHUFFLE(__shfl_down, lane + by)
SDFG_SHUFFLE(__shfl_up, lane - by)
SDFG_SHUFFLE(__shfl_xor, lane ^ by)
static void __syncwarp(unsigned = 0) { __shfl(0, 0); }

template <class T, class U> static T atomicAdd(T* place, U value) {
  const T old = *place;
  sdfg::emulator::note_atomic(place, sizeof(T)), sdfg::emulator::count_atomic();
  return *place = old + T(value), old;
}
template <class T> static T atomicCAS(T* place, T expected, T wanted) {
  const T old = *place;
  sdfg::emulator::note_atomic(place, sizeof(T)), sdfg::emulator::count_atomic();
  return *place = old == expected ? wanted : old, old;
}
