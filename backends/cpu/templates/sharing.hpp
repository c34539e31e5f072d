// What the program sees of `threads.hpp`. Each object has a copy, so state belongs there and not here.
// Below this many operations, threads cost more than they save.
#ifndef SDFG_PARALLEL_WORK
#define SDFG_PARALLEL_WORK 100000
#endif
#ifndef SDFG_ONCE
#define SDFG_ONCE __attribute__((unused)) static
#endif

namespace sdfg {
extern "C" int omp_in_parallel() noexcept;

struct Job {
  int (*run)(const void*, int64_t);
  const void* work;
  int64_t parts;
};

// Starting and ending a team waits for every thread. A place in the program where that has lately cost more than the
// threads have saved does without them for a while.
struct Account {
  volatile int64_t debt, alone_until;
};

SDFG_ONCE int threads();
SDFG_ONCE int64_t count_parts(int64_t work, int64_t most, int64_t per_thread);
SDFG_ONCE int share_out(Account&, Job);
SDFG_ONCE int run_in_team(Account&, int (*run)(const void*, int64_t), const void* work);

// In a team, much shorter loops are shared too. If they were not, their data would travel to one core and back.
constexpr int64_t least_work_in_team = SDFG_PARALLEL_WORK / 16;

static inline int64_t parts_for(int64_t work, int64_t most, int64_t per_thread) {
  return (work < least_work_in_team && SDFG_PARALLEL_WORK) || most < 2 ? 1 : count_parts(work, most, per_thread);
}

template <class Work> static int run_part(const void* work, int64_t part) { return (*static_cast<const Work*>(work))(part); }

// Runs `work(part)` for each part. Returns 0, or the status of one that failed.
template <class Work> static inline __attribute__((always_inline)) int share(int64_t parts, const Work work) {
  static Account account;
  if (parts == 1) return work(0);
  const Work apart = work;  // So that the line above needs none in memory.
  return share_out(account, {run_part<Work>, &apart, parts});
}

// Runs `work(0)` with the threads standing by, if its longest parallel loop has so many operations.
template <class Work> static inline int in_team(int64_t longest, const Work work) {
  static Account account;
  return (longest < SDFG_PARALLEL_WORK && SDFG_PARALLEL_WORK) || threads() == 1 ? work(0) : run_in_team(account, run_part<Work>, &work);
}
}  // namespace sdfg
