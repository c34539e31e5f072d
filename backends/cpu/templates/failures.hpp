// Why a call has failed, where a status does not say enough.
struct SDFG_Failure { char text[600]; };
SDFG_SHARED(SDFG_Failure, sdfg_failure_1)

namespace sdfg {
template <class... Values> __attribute__((cold)) static int fail(const char* place, const char* format, Values... values) {
  constexpr int failed = 5, room = sizeof sdfg_failure_1->text;
  const int used = __builtin_snprintf(sdfg_failure_1->text, room / 2, "%.250s: ", place);
  __builtin_snprintf(sdfg_failure_1->text + used, room - used, format, values...);
  return failed;
}
}  // namespace sdfg
