#include "sharing.hpp"
#include "quota.hpp"

// OpenMP supplies the threads. The first of a team runs the program, and hands out the parts of each parallel loop. It
// waits for parts and not for threads: it takes over what another has not begun, so a busy machine holds it up little.
namespace sdfg {
extern "C" int omp_get_thread_num() noexcept;
long call_system(long, ...) noexcept __asm__("syscall");
int read_timer(int, int64_t*) noexcept __asm__("clock_gettime");
int step_aside() noexcept __asm__("sched_yield");

// GCC's OpenMP keeps a team for each thread, for which a forked child would wait forever. Clang's sees to that itself.
#ifndef __clang__
int end_team(int kind) noexcept __asm__("omp_pause_resource_all");
int around_forks(void (*before)(), void (*)(), void (*)()) noexcept __asm__("pthread_atfork");
__attribute__((constructor, cold)) static void end_teams_before_forks() {
  constexpr int keeping_settings = 1;
  around_forks([] { end_team(keeping_settings); }, nullptr, nullptr);
}
#endif

__attribute__((noinline)) static int64_t nanoseconds() {
  int64_t time[2];
  return read_timer(1, time), time[0] * 1000000000 + time[1];
}

namespace {
struct Patience {
  static constexpr int64_t spinning = 20000, yielding = 300000;  // Nanoseconds.
  int64_t turns = 0, since = 0;

  // Returns whether it has run out.
  __attribute__((noinline)) bool wait() {
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
    if (++turns < 64) return false;
    const int64_t now = nanoseconds(), waited = now - (since = since ? since : now);
    if (waited > spinning) step_aside();
    return waited > yielding;
  }
};

struct Team {
#ifdef __x86_64__
  static constexpr long futex = 202;
#else
  static constexpr long futex = 98;
#endif
  static constexpr int futex_wait = 128, futex_wake = 129;
  // All that a thread needs for a loop lies in one cache line, since each trip between cores is dear.
  struct alignas(128) Queue {
    uint64_t parts;  // Those that nobody has begun: the first in the low half, and the end in the high half.
    int (*run)(const void*, int64_t);
    const void* work;
    int unfinished, has_spare_parts;
  }* queues;
  int size, is_over, bell, has_sleepers, status;

  // Others take from the far end, so that a thread meets the same data in each loop.
  __attribute__((noinline)) bool run_one(int owner, bool is_own) {
    Queue& queue = queues[owner];
    uint64_t parts = __atomic_load_n(&queue.parts, __ATOMIC_RELAXED);
    do
      if (uint32_t(parts) == parts >> 32) return false;
    while (!__atomic_compare_exchange_n(&queue.parts, &parts, is_own ? parts + 1 : parts - (uint64_t(1) << 32), true, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED));
    if (!__atomic_load_n(&status, __ATOMIC_RELAXED))
      if (const int failure = queue.run(queue.work, is_own ? uint32_t(parts) : (parts >> 32) - 1)) __atomic_store_n(&status, failure, __ATOMIC_RELAXED);
    __atomic_sub_fetch(&queue.unfinished, 1, __ATOMIC_RELEASE);
    return true;
  }
  __attribute__((noinline)) void run_all(int own, int owners) {
    for (int other = 0; other < owners; ++other)
      while (run_one((own + other) % size, other == 0)) {}
  }
  __attribute__((noinline)) void ring() {
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    if (!__atomic_load_n(&has_sleepers, __ATOMIC_RELAXED)) return;
    __atomic_store_n(&has_sleepers, 0, __ATOMIC_SEQ_CST), __atomic_add_fetch(&bell, 1, __ATOMIC_SEQ_CST);
    call_system(futex, &bell, futex_wake, INT32_MAX);
  }
  void serve(int own) {
    for (Patience patience; !__atomic_load_n(&is_over, __ATOMIC_RELAXED);) {
      if (run_one(own, true)) {
        run_all(own, __atomic_load_n(&queues[own].has_spare_parts, __ATOMIC_RELAXED) ? size : 1), patience = {};
      } else if (patience.wait()) {
        const int rung = __atomic_load_n(&bell, __ATOMIC_SEQ_CST);
        __atomic_store_n(&has_sleepers, 1, __ATOMIC_SEQ_CST);
        const uint64_t parts = __atomic_load_n(&queues[own].parts, __ATOMIC_SEQ_CST);
        if (uint32_t(parts) == parts >> 32 && !__atomic_load_n(&is_over, __ATOMIC_SEQ_CST))
          call_system(futex, &bell, futex_wait, rung, nullptr);
        patience = {};
      }
    }
  }
};
__thread Team* leading;

__attribute__((noinline)) int hand_out(const void* given, int64_t) {
  const Job& job = *static_cast<const Job*>(given);
  Team& team = *leading;
  leading = nullptr;
  const int parts = job.parts, owners = parts < team.size ? parts : team.size;
  for (int owner = 0, first = 0, end; owner < owners; ++owner, first = end) {
    Team::Queue& queue = team.queues[owner];
    end = first + parts / owners + (owner < parts % owners);
    queue.run = job.run, queue.work = job.work, queue.unfinished = end - first;
    __atomic_store_n(&queue.has_spare_parts, parts > owners, __ATOMIC_RELAXED);
    __atomic_store_n(&queue.parts, uint64_t(end) << 32 | first, __ATOMIC_RELEASE);
  }
  team.ring(), team.run_all(0, owners);
  for (int owner = 0; owner < owners; ++owner)
    for (Patience patience; __atomic_load_n(&team.queues[owner].unfinished, __ATOMIC_ACQUIRE);) patience.wait();
  leading = &team;
  return team.status;
}

#ifndef SDFG_PAUSE_PER_DEBT  // Tuning sets it to 0.
#define SDFG_PAUSE_PER_DEBT 12
#endif

__attribute__((noinline)) int lead(Account& account, int (*run)(const void*, int64_t), const void* work) {
  constexpr int64_t most_debt = 4000000, pause_per_debt = SDFG_PAUSE_PER_DEBT;
  const int64_t start = nanoseconds();
  const int size = SDFG_PARALLEL_WORK && start < account.alone_until ? 1 : threads();
  Team::Queue* queues = static_cast<Team::Queue*>(__builtin_alloca_with_align(size * sizeof(Team::Queue), 8 * alignof(Team::Queue)));
  Team team = {static_cast<Team::Queue*>(__builtin_memset(queues, 0, size * sizeof(Team::Queue))), size};
  if (size == 1) {
    leading = &team;
    const int status = run(work, 0);
    return leading = nullptr, status;
  }
  int status;
  int64_t busy;
#pragma omp parallel num_threads(size)
  if (const int own = omp_get_thread_num()) {
    team.serve(own);
  } else {
    busy = nanoseconds(), leading = &team, status = run(work, 0), leading = nullptr;
    __atomic_store_n(&team.is_over, 1, __ATOMIC_SEQ_CST), team.ring(), busy = nanoseconds() - busy;
  }
  const int64_t end = nanoseconds(), debt = account.debt + (end - start - busy) - busy * (size - 1);
  if (debt > most_debt) account.alone_until = end + pause_per_debt * debt;
  account.debt = debt > most_debt ? most_debt / 2 : debt > 0 ? debt : 0;
  return status;
}
}  // namespace

// A multiple of the threads, if there is work for all. Spare parts let the others help a thread that is held up, but
// move data between caches. So only long loops have them, and those whose iterations differ in cost.
__attribute__((noinline)) int64_t count_parts(int64_t work, int64_t most, int64_t per_thread) {
  constexpr int64_t uneven = 32, long_part = 32;
  if (work < SDFG_PARALLEL_WORK && SDFG_PARALLEL_WORK && !leading) return 1;
  const int64_t all = threads(), shares = SDFG_PARALLEL_WORK ? work / (SDFG_PARALLEL_WORK / 2 + 1) + 2 : INT32_MAX;
  const int64_t rounds = per_thread >= uneven ? 2 * shares / all + 2 : shares / (long_part * all) + 1;
  const int64_t parts = shares < all && per_thread < uneven ? shares : all * (rounds < per_thread ? rounds : per_thread);
  return all == 1 ? 1 : parts < most ? parts : most;
}

__attribute__((noinline)) int share_out(Account& account, Job job) { return leading ? hand_out(&job, 0) : lead(account, hand_out, &job); }

int run_in_team(Account& account, int (*run)(const void*, int64_t), const void* work) {
  return leading ? run(work, 0) : lead(account, run, work);
}
}  // namespace sdfg
