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

// Leaves the numbers as they are where the file has none.
__attribute__((noinline, cold)) static void read_limit(const char* pattern, const char* group, long* first, long* second) {
  char path[1200];
  __builtin_snprintf(path, sizeof path, pattern, group);
  if (void* file = open_file(path, "re")) scan_file(file, "%ld %ld", first, second), close_file(file);
}

// The CPUs that the process may run on, or fewer if a control group of either version grants it less time.
__attribute__((noinline, cold)) static int usable_cpus() {
  int most = omp_get_num_procs();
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
  return most;
}

__attribute__((noinline)) int threads() {
  static volatile int most;
  if (!most) most = read_variable("OMP_NUM_THREADS") ? INT32_MAX : usable_cpus();
  const int wanted = omp_get_max_threads();
  return wanted < most ? wanted : most;
}
}  // namespace sdfg
