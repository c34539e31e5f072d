namespace sdfg {
// All persistent arrays that have memory, so that it can be freed while the library stays loaded.
static struct Lasting {
  Lasting* next;
  void (*release)(Lasting*);
}* lasting;

// An array that outlives the call. Another layout makes it a new one.
template <class T, int size> struct Persistent : Lasting {
  Zeroed<T> memory;
  int64_t layout[size] = {};

  T* get(int64_t length, const int64_t (&wanted)[size]) {
    if (memory.data && !__builtin_memcmp(layout, wanted, sizeof layout)) return memory.data;
    __builtin_memcpy(layout, wanted, sizeof layout);
    if (!release) next = lasting, lasting = this;
    release = [](Lasting* own) { static_cast<Persistent*>(own)->memory.release(); };
    return memory.renew(length);
  }
};

int lock(void*) noexcept __asm__("pthread_mutex_lock");
int unlock(void*) noexcept __asm__("pthread_mutex_unlock");
static int64_t mutex[8];  // On Linux, zero bytes are an unlocked mutex.

// All calls share the persistent arrays, so they take turns.
struct Turn {
  Turn() { lock(mutex); }
  ~Turn() { unlock(mutex); }
};

static inline void release_persistent() {
  const Turn turn;
  for (Lasting* each = lasting; each; each = each->next) each->release(each);
}

// A child lacks the thread whose turn it was.
int after_forks(void (*)(), void (*)(), void (*in_child)()) noexcept __asm__("pthread_atfork");
__attribute__((constructor, cold)) static void end_turn_in_children() {
  after_forks(nullptr, nullptr, [] { __builtin_memset(mutex, 0, sizeof mutex); });
}
}  // namespace sdfg
