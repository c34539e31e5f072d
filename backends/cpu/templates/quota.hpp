#ifndef SDFG_SYSTEM_ROOT
#define SDFG_SYSTEM_ROOT ""
#endif
namespace sdfg {
extern "C" int omp_get_max_threads() noexcept;
extern "C" int omp_get_num_procs() noexcept;
char* read_variable(const char*) noexcept __asm__("getenv");
void* open_file(const char*, const char*) noexcept __asm__("fopen");
int scan_file(void*, const char*, ...) noexcept __asm__("fscanf");
int close_file(void*) noexcept __asm__("fclose");
int read_integer(const char*) noexcept __asm__("atoi");
int read_affinity(int, uintptr_t, void*) noexcept __asm__("sched_getaffinity");
int set_affinity(int, uintptr_t, const void*) noexcept __asm__("sched_setaffinity");

// Leaves the numbers as they are where the file has none.
__attribute__((noinline, cold)) static void read_limit(const char* pattern, const char* group, long* first, long* second) {
  char path[1200];
  __builtin_snprintf(path, sizeof path, pattern, group);
  if (void* file = open_file(path, "re")) scan_file(file, "%ld %ld", first, second), close_file(file);
}

// Those of the job, and not only those to which this process is bound.
__attribute__((noinline, cold)) static int cpus_of_job() {
  uint64_t own[128] = {}, all[128];
  if (read_affinity(0, sizeof own, own)) return omp_get_num_procs();
  set_affinity(0, sizeof all, __builtin_memset(all, 255, sizeof all)), read_affinity(0, sizeof all, all), set_affinity(0, sizeof own, own);
  int count = 0;
  for (const uint64_t word : all) count += __builtin_popcountll(word);
  return count;
}

// The CPUs that the process may run on, or fewer if a control group of either version grants it less time, or if
// `mpiexec` has started other ranks on this node.
__attribute__((noinline, cold)) static int usable_cpus() {
  const char* counted = read_variable("MPI_LOCALNRANKS") ?: read_variable("OMPI_COMM_WORLD_LOCAL_SIZE");
  const int ranks = counted && read_integer(counted) > 1 ? read_integer(counted) : 1, own = omp_get_num_procs();
  int most = ranks > 1 ? cpus_of_job() : own;
  void* groups = open_file(SDFG_SYSTEM_ROOT "/proc/self/cgroup", "re");
  for (char kinds[200], group[1000]; groups && scan_file(groups, " %199[^/]%999[^\n]", kinds, group) == 2;) {
    if (!__builtin_strstr(kinds, "::") && !__builtin_strstr(kinds, "cpu,") && !__builtin_strstr(kinds, "cpu:")) continue;
    for (char* end = group; end; (end = __builtin_strrchr(group, '/')) && (*end = 0)) {
      long quota = 0, period = 0;
      read_limit(SDFG_SYSTEM_ROOT "/sys/fs/cgroup%s/cpu.max", group, &quota, &period);
      read_limit(SDFG_SYSTEM_ROOT "/sys/fs/cgroup/cpu%s/cpu.cfs_quota_us", group, &quota, &quota);
      read_limit(SDFG_SYSTEM_ROOT "/sys/fs/cgroup/cpu%s/cpu.cfs_period_us", group, &period, &period);
      if (quota > 0 && period > 0 && (quota - 1) / period < most) most = (quota - 1) / period + 1;
    }
  }
  if (groups) close_file(groups);
  return most < ranks ? 1 : most / ranks < own ? most / ranks : own;
}

__attribute__((noinline)) int threads() {
  static volatile int most;
  if (!most) most = read_variable("OMP_NUM_THREADS") ? INT32_MAX : usable_cpus();
  const int wanted = omp_get_max_threads();
  return wanted < most ? wanted : most;
}
}  // namespace sdfg
