namespace sdfg {
// Whether a call must end early. Its threads look at the start of their long loops.
struct Call {
  static constexpr int out_of_memory = 1, interrupted = 4;
  volatile int status;  // An atomic load would make GCC forget what it knows of all other memory.

  void stop(int reason) { status = reason; }
  bool is_stopped() const { return __builtin_expect(status != 0, 0); }
  int outcome(int returned) const { return is_stopped() ? status : returned; }
};

template <class Run> static inline int to_the_end(const Run& run) {
  Call call{};
  return call.outcome(run(call));
}

// `struct sigaction`, as Linux has it.
struct Action {
  void (*handler)(int, void*, void*);
  int64_t rest[24];
};
int exchange_action(int, const Action*, Action*) noexcept __asm__("sigaction");
static Action callers_action;
static Call interruptible;  // Not on the stack, since the handler may run late, on another thread.

static void interrupt(int signal, void* details, void* context) {
  callers_action.handler(signal, details, context);
  interruptible.stop(Call::interrupted);
}

// For one thread at a time. SIGINT stops the call, and also reaches the caller's handler. Without one, nothing changes.
template <class Run> static inline int until_interrupted(const Run& run) {
  constexpr int sigint = 2, ignored = 1;
  Action action;
  if (exchange_action(sigint, nullptr, &action) || uintptr_t(action.handler) <= ignored || action.handler == interrupt)
    return to_the_end(run);
  callers_action = action, action.handler = interrupt, interruptible.stop(0);
  exchange_action(sigint, &action, nullptr);
  const int status = interruptible.outcome(run(interruptible));
  exchange_action(sigint, &callers_action, nullptr);
  return status;
}
}  // namespace sdfg
