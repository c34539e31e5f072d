namespace sdfg {
// OpenBLAS has 128 buffers, of which its own threads may hold half. So only 64 threads of a process enter it at once.
constexpr int most_in_blas = 64;
struct BlasState {
  struct alignas(128) {
    int is_taken;
  } seats[most_in_blas];
  alignas(128) int forks;
  alignas(128) SpinLock guard;
  int calls, former_threads;
};
}  // namespace sdfg

SDFG_SHARED(sdfg::BlasState, sdfg_blas_state_2)

namespace sdfg {
static BlasState* const& blas_state = sdfg_blas_state_2;
int sleep_for(unsigned microseconds) noexcept __asm__("usleep");

// Each thread returns to its last seat, so that threads share no cache line.
static __thread int own_seat;
namespace {
struct Seat {
  int* is_taken;

  __attribute__((noinline)) Seat() {
    for (;;) {
      is_taken = &blas_state->seats[own_seat].is_taken;
      if (!__atomic_exchange_n(is_taken, 1, __ATOMIC_SEQ_CST)) {
        if (!__atomic_load_n(&blas_state->forks, __ATOMIC_SEQ_CST)) return;
        leave(), sleep_for(100);
      } else if ((own_seat = (own_seat + 1) % most_in_blas) == 0) {
        sleep_for(100);
      }
    }
  }
  ~Seat() { leave(); }
  void leave() { __atomic_store_n(is_taken, 0, __ATOMIC_RELEASE); }
};

// Idle threads spin, so two pools would take cores from each other. Our own copy of OpenBLAS therefore multiplies on
// one thread, and our threads share out the product. When no call is left, it gets its former number back.
#if SDFG_OWN_OPENBLAS
int get_blas_threads() __asm__("scipy_openblas_get_num_threads");
void set_blas_threads(int) __asm__("scipy_openblas_set_num_threads");

// How many threads may work on a product or a factorization.
inline int blas_threads() {
  const int all = omp_in_parallel() ? 1 : threads();
  return all < most_in_blas ? all : most_in_blas;
}
inline void use_blas_threads(int count) {
  if (get_blas_threads() != count) set_blas_threads(count);
}

struct BlasUser {
  BlasUser() { count(1); }
  ~BlasUser() { count(-1); }
  __attribute__((noinline)) static void count(int change) {
    const Seat seat;
    BlasState& state = *blas_state;
    state.guard.lock();
    if (!state.former_threads) state.former_threads = get_blas_threads();
    if ((state.calls += change) <= 0) use_blas_threads(state.former_threads), state.calls = state.former_threads = 0;
    state.guard.unlock();
  }
};
#else
inline int blas_threads() { return 1; }
inline void use_blas_threads(int) {}
struct BlasUser {
  BlasUser() {}
};
#endif
}  // namespace

// A fork waits until no thread is in BLAS, whose locks would stay taken in the child.
__attribute__((constructor, cold)) static void guard_blas_from_forks() {
  const auto close = [] {
    __atomic_add_fetch(&blas_state->forks, 1, __ATOMIC_SEQ_CST);
    for (auto& seat : blas_state->seats)
      while (__atomic_load_n(&seat.is_taken, __ATOMIC_SEQ_CST)) sleep_for(100);
  };
  const auto start_afresh = [] {
    for (auto& seat : blas_state->seats) seat.is_taken = 0;
    blas_state->forks = blas_state->calls = 0;
  };
  at_fork(close, [] { __atomic_sub_fetch(&blas_state->forks, 1, __ATOMIC_SEQ_CST); }, start_afresh);
}

// Every use of BLAS goes through here. False if there is no memory for its stack.
template <class Work> static inline bool in_blas(int threads, uintptr_t stack_bytes, const Work& work) {
  return with_stack(stack_bytes, [&] {
    const Seat seat;
    use_blas_threads(threads);
    work();
  });
}

// OpenBLAS's threaded factorizations recurse, with half a megabyte of stack for each level.
constexpr uintptr_t lapack_stack = 6 << 20;

// For a C++ tasklet that calls BLAS or LAPACK itself.
__attribute__((unused)) static bool run_with_blas(void (*run)(const void*), const void* work) {
  return in_blas(blas_threads(), lapack_stack, [&] { run(work); });
}
}  // namespace sdfg
