// Below this many operations, starting threads costs more than it saves.
#ifndef SDFG_PARALLEL_WORK
#define SDFG_PARALLEL_WORK 100000
#endif

namespace sdfg {
extern "C" int omp_get_max_threads() noexcept;
extern "C" int omp_get_thread_num() noexcept;
extern "C" int omp_in_parallel() noexcept;
extern "C" int omp_get_level() noexcept;

// GCC's OpenMP keeps a team for each thread, for which a forked child would wait forever. Clang's sees to that itself.
#ifndef __clang__
int end_team(int kind) noexcept __asm__("omp_pause_resource_all");
int around_forks(void (*before)(), void (*)(), void (*)()) noexcept __asm__("pthread_atfork");
__attribute__((constructor, cold)) static void end_teams_before_forks() {
  constexpr int keeping_settings = 1;
  around_forks([] { end_team(keeping_settings); }, nullptr, nullptr);
}
#endif

// Runs a function that holds an `omp for`. Even a team of one thread costs more than a small loop does, so there is
// none unless threads pay, or the loop would otherwise join a team of the caller's.
template <class Work, class... Arrays> static inline void share(bool pays, const Work& work, Arrays... arrays) {
  if (!pays && omp_get_level() == 0) return work(arrays...);
#pragma omp parallel if(pays)
  work(arrays...);
}

// Iterations of unequal cost are handed out in pieces small enough to balance them.
static inline int64_t chunk(int64_t trips) { return trips > 0 ? trips / (32 * omp_get_max_threads()) + 1 : 1; }
}  // namespace sdfg
