#define OMPI_SKIP_MPICXX
#define MPICH_SKIP_MPICXX
#include <mpi.h>

// MPI works on a buffer itself only if that is dense and the call blocks. Otherwise it gets a packed copy.
namespace sdfg::mpi {
namespace {
// Part of the container `name`, `offset` elements from its start. Each dimension has an extent and a stride.
struct Region {
  const char* name;
  const void* start;
  int64_t offset, size;
  MPI_Datatype type;
  int rank;
  int64_t layout[24];

  char* first() const { return static_cast<char*>(const_cast<void*>(start)) + offset * size; }
  int64_t count() const {
    int64_t count = start != nullptr || rank;
    for (int dim = 0; dim < rank; ++dim) count *= layout[2 * dim] > 0 ? layout[2 * dim] : 0;
    return count;
  }
  // What MPI counts. A type that it lacks travels as bytes.
  int64_t units(int64_t elements) const { return type == MPI_BYTE ? elements * size : elements; }
  int units() const { return units(count()); }
  bool is_contiguous() const {
    int64_t next = 1;
    for (int dim = rank; dim-- > 0; next *= layout[2 * dim])
      if (layout[2 * dim] != 1 && layout[2 * dim + 1] != next) return false;
    return true;
  }
  // Copies elements in row-major order, until the packed ones end.
  char* move(bool is_packing, char* packed, const char* end, char* at, int dim = 0) const {
    const int64_t extent = dim < rank ? layout[2 * dim] : 1, stride = dim < rank ? layout[2 * dim + 1] * size : size;
    const auto copy = [&](char* own, int64_t bytes) {
      __builtin_memcpy(is_packing ? packed : own, is_packing ? own : packed, bytes), packed += bytes;
    };
    if (dim + 1 >= rank && stride == size) return copy(at, extent * size < end - packed ? extent * size : end - packed), packed;
    for (int64_t index = 0; index < extent && packed < end; ++index, at += stride)
      if (dim + 1 < rank) packed = move(is_packing, packed, end, at, dim + 1);
      else if (size == 8) copy(at, 8);
      else copy(at, size);
    return packed;
  }
};

// A statement of the program. It blocks unless it has a `request`.
struct Site {
  const char* place;
  MPI_Comm comm;
  int64_t* request;
  int rank, size;
};

// A message under way. `room` receives what then goes `into` the program's buffer.
struct Transfer {
  Transfer* next;
  int64_t number, bytes;
  MPI_Request request;
  MPI_Status status;
  Region into;
  bool may_be_short;
  char *packed, *room;
  int* table;

  void release() { __builtin_free(packed), __builtin_free(room), __builtin_free(table); }
  void deliver() {
    int units = into.units();
    if (may_be_short) MPI_Get_count(&status, into.type, &units);
    if (room && units > 0) into.move(false, room, room + units * into.size / into.units(1), into.first());
  }
};
__thread Transfer* pending;
__thread int64_t last_number;
__thread double waited;

struct Stopwatch {
  const double start = MPI_Wtime();
  ~Stopwatch() { waited += MPI_Wtime() - start; }
};

int checked(const char* place, int error) {
  if (error == MPI_SUCCESS) return 0;
  char text[MPI_MAX_ERROR_STRING];
  int kind, length;
  MPI_Error_class(error, &kind), MPI_Error_string(kind, text, &length);
  return fail(place, "%s", text);
}

int require_start(const char* place) {
  int has_begun, has_ended;
  MPI_Initialized(&has_begun), MPI_Finalized(&has_ended);
  if (has_begun && !has_ended) return 0;
  return fail(place, "%s", has_ended ? "MPI has ended" : "MPI has not been started, or not the MPI that this was built with");
}

int enter(Site& site) {
  if (const int status = require_start(site.place)) return status;
  if (site.comm == MPI_COMM_NULL) return fail(site.place, "%s", "this rank is not in the communicator");
  const int error = MPI_Comm_rank(site.comm, &site.rank);
  return checked(site.place, error ? error : MPI_Comm_size(site.comm, &site.size));
}

int require_rank(const Site& site, const char* role, int64_t rank) {
  if (rank < site.size) return 0;
  return fail(site.place, "the %s is %lld, but the last rank is %d", role, (long long)rank, site.size - 1);
}

int require_count(const Site& site, const Region& region, int64_t wanted) {
  if (region.count() == wanted) return 0;
  const char* format = "%s has %lld elements there, but on %d ranks it needs %lld";
  return fail(site.place, format, region.name, (long long)region.count(), site.size, (long long)wanted);
}

// Programs need not wait for their sends, whose copies would then pile up.
void forget_finished_sends() {
  for (Transfer** link = &pending; Transfer* transfer = *link;) {
    int is_done = 0;
    if (!transfer->into.name) MPI_Test(&transfer->request, &is_done, MPI_STATUS_IGNORE);
    if (is_done) *link = transfer->next, transfer->release(), __builtin_free(transfer);
    else link = &transfer->next;
  }
}

// A rank that is alone has nobody to wait for, as when `verify` makes up its neighbours. It fails rather than hang.
int complete(const char* place, Transfer& transfer) {
  int ranks, is_done = 0;
  if (MPI_Comm_size(MPI_COMM_WORLD, &ranks); ranks > 1) return checked(place, MPI_Wait(&transfer.request, &transfer.status));
  for (int64_t turn = 0; !is_done && turn < 1000 + transfer.bytes / 100; ++turn)
    if (const int status = checked(place, MPI_Test(&transfer.request, &is_done, &transfer.status))) return status;
  if (is_done) return 0;
  if (transfer.into.name) MPI_Cancel(&transfer.request), MPI_Wait(&transfer.request, MPI_STATUS_IGNORE);
  else MPI_Request_free(&transfer.request), transfer.packed = nullptr;  // MPI may still read it.
  return fail(place, "%s", "it would wait forever, since there is no other rank");
}

// `start(data, room, transfer)` calls MPI.
template <class Start> int carry(const Site& site, const Region& data, Transfer transfer, const Start& start) {
  const Region& into = transfer.into;
  const auto copy_of = [&](const Region& region, bool is_filled) {
    const int64_t bytes = region.count() * region.size;
    char* packed = static_cast<char*>(__builtin_malloc(bytes + 1));
    if (packed && is_filled && bytes) region.move(true, packed, packed + bytes, region.first());
    return packed;
  };
  if (data.units(data.count()) > INT32_MAX || into.units(into.count()) > INT32_MAX)
    return transfer.release(), fail(site.place, "%s", "a message cannot have more than 2147483647 elements");
  const bool packs = data.name && (site.request || site.size == 1 || !data.is_contiguous() || data.start == into.start);
  const bool unpacks = into.name && (site.request || !into.is_contiguous());
  transfer.bytes = data.count() * data.size + into.count() * into.size;
  transfer.packed = packs ? copy_of(data, true) : nullptr;
  transfer.room = unpacks ? copy_of(into, !transfer.may_be_short) : nullptr;
  Transfer* kept = site.request ? static_cast<Transfer*>(__builtin_malloc(sizeof transfer)) : nullptr;
  int status = (packs && !transfer.packed) || (unpacks && !transfer.room) || (site.request && !kept);
  transfer.request = MPI_REQUEST_NULL;
  if (const Stopwatch watch; !status) {
    status = checked(site.place, start(packs ? transfer.packed : data.first(), unpacks ? transfer.room : into.first(), transfer));
    if (!status && !kept && transfer.request != MPI_REQUEST_NULL) status = complete(site.place, transfer);
  }
  if (kept && !status) {
    if (++last_number % 256 == 0) forget_finished_sends();
    transfer.next = pending, *site.request = transfer.number = last_number, *(pending = kept) = transfer;
    return 0;
  }
  if (!status) transfer.deliver();
  return transfer.release(), __builtin_free(kept), status;
}

template <class Start> int collective(const Site& site, const Region& data, const Region& into, const Start& start, int* table = nullptr) {
  Transfer transfer{};
  return transfer.into = into, transfer.table = table, carry(site, data, transfer, start);
}

#define SDFG_TRY(call) \
  if (const int status = call) return status
#define SDFG_START(call) [&]([[maybe_unused]] void* from, [[maybe_unused]] void* to, [[maybe_unused]] Transfer& own) { return call; }
#define SDFG_EITHER(Blocking, Started, ...) \
  SDFG_START(site.request ? MPI_##Started(__VA_ARGS__, site.comm, &own.request) : MPI_##Blocking(__VA_ARGS__, site.comm))

inline int send(Site site, const Region& data, int64_t dest, int tag) {
  SDFG_TRY(enter(site));
  SDFG_TRY(require_rank(site, "dest", dest));
  return carry(site, data, {}, SDFG_START(MPI_Isend(from, data.units(), data.type, dest, tag, site.comm, &own.request)));
}

inline int recv(Site site, const Region& into, int64_t source, int tag) {
  SDFG_TRY(enter(site));
  SDFG_TRY(require_rank(site, "source", source));
  Transfer transfer{};
  transfer.into = into, transfer.may_be_short = true;
  return carry(site, {}, transfer, SDFG_START(MPI_Irecv(to, into.units(), into.type, source, tag, site.comm, &own.request)));
}

// A container may have moved since its message was started, as a scalar does from one function to the next.
struct Owner {
  const char* name;
  void* start;
};

inline int finish(const char* place, int64_t number, const Owner* owners, int64_t* source, int64_t* tag) {
  Transfer** link = &pending;
  while (*link && (*link)->number != number) link = &(*link)->next;
  if (!*link) return number < 0 || number > last_number ? fail(place, "%lld is not a request", (long long)number) : 0;
  Transfer transfer = **link;
  while (transfer.into.name && owners->name && __builtin_strcmp(owners->name, transfer.into.name)) ++owners;
  if (transfer.into.name && !owners->name) return fail(place, "the message for %s cannot end at this wait", transfer.into.name);
  __builtin_free(*link), *link = transfer.next, transfer.into.start = owners->start;
  int status = 0;
  if (const Stopwatch watch; !(status = complete(place, transfer)) && transfer.may_be_short)
    *source = transfer.status.MPI_SOURCE, *tag = transfer.status.MPI_TAG;
  if (!status) transfer.deliver();
  return transfer.release(), status;
}

// `owners` ends with an empty one.
template <int length> int wait(Site site, const Region& requests, const Owner (&owners)[length], int64_t* source, int64_t* tag) {
  SDFG_TRY(require_start(site.place));
  *source = MPI_ANY_SOURCE, *tag = MPI_ANY_TAG;
  for (int64_t position = 0, count = requests.count(); position < count; ++position) {
    int64_t at = 0, rest = position;
    for (int dim = requests.rank; dim-- > 0; rest /= requests.layout[2 * dim]) at += rest % requests.layout[2 * dim] * requests.layout[2 * dim + 1];
    SDFG_TRY(finish(site.place, reinterpret_cast<const int64_t*>(requests.first())[at], owners, source, tag));
  }
  return 0;
}

inline int barrier(Site site) {
  SDFG_TRY(enter(site));
  return collective(site, {}, {}, SDFG_START(MPI_Barrier(site.comm)));
}

inline int bcast(Site site, const Region& into, int64_t root) {
  SDFG_TRY(enter(site));
  SDFG_TRY(require_rank(site, "root", root));
  return collective(site, {}, into, SDFG_EITHER(Bcast, Ibcast, to, into.units(), into.type, root));
}

// What only the root uses.
inline Region at_root(const Site& site, int root, const Region& region) { return site.rank == root ? region : Region{}; }

inline int reduce(Site site, const Region& data, const Region& into, int64_t root, MPI_Op op) {
  SDFG_TRY(enter(site));
  SDFG_TRY(require_rank(site, "root", root));
  SDFG_TRY(site.rank == root ? require_count(site, into, data.count()) : 0);
  return collective(site, data, at_root(site, root, into), SDFG_START(MPI_Reduce(from, to, data.units(), data.type, op, root, site.comm)));
}

inline int allreduce(Site site, const Region& data, const Region& into, MPI_Op op) {
  SDFG_TRY(enter(site));
  SDFG_TRY(require_count(site, into, data.count()));
  return collective(site, data, into, SDFG_EITHER(Allreduce, Iallreduce, from, to, data.units(), data.type, op));
}

inline int reduce_scatter(Site site, const Region& data, const Region& into, MPI_Op op) {
  SDFG_TRY(enter(site));
  SDFG_TRY(require_count(site, data, into.count() * site.size));
  return collective(site, data, into, SDFG_EITHER(Reduce_scatter_block, Ireduce_scatter_block, from, to, into.units(), into.type, op));
}

inline int scatter(Site site, const Region& data, const Region& into, int64_t root) {
  SDFG_TRY(enter(site));
  SDFG_TRY(require_rank(site, "root", root));
  SDFG_TRY(site.rank == root ? require_count(site, data, into.count() * site.size) : 0);
  const int units = into.units();
  return collective(site, at_root(site, root, data), into, SDFG_START(MPI_Scatter(from, units, into.type, to, units, into.type, root, site.comm)));
}

inline int gather(Site site, const Region& data, const Region& into, int64_t root) {
  SDFG_TRY(enter(site));
  SDFG_TRY(require_rank(site, "root", root));
  SDFG_TRY(site.rank == root ? require_count(site, into, data.count() * site.size) : 0);
  const int units = data.units();
  return collective(site, data, at_root(site, root, into), SDFG_START(MPI_Gather(from, units, data.type, to, units, data.type, root, site.comm)));
}

inline int allgather(Site site, const Region& data, const Region& into) {
  SDFG_TRY(enter(site));
  SDFG_TRY(require_count(site, into, data.count() * site.size));
  return collective(site, data, into, SDFG_EITHER(Allgather, Iallgather, from, data.units(), data.type, to, data.units(), data.type));
}

inline int alltoall(Site site, const Region& data, const Region& into) {
  SDFG_TRY(enter(site));
  const int64_t share = data.count() / site.size;
  SDFG_TRY(require_count(site, data, share * site.size));
  SDFG_TRY(require_count(site, into, share * site.size));
  const int units = data.units(share);
  return collective(site, data, into, SDFG_EITHER(Alltoall, Ialltoall, from, units, data.type, to, units, data.type));
}

// Stores the counts and then the offsets. Without `offsets`, the pieces lie back to back.
template <int length> int tabulate(const Site& site, const Region& region, const int64_t (&counts)[length], const int64_t* offsets, int* table) {
  if (length != site.size) return fail(site.place, "there are %d counts for %d ranks", length, site.size);
  for (int64_t rank = 0, next = 0; rank < length; next += counts[rank++]) {
    const int64_t offset = offsets ? offsets[rank] : next;
    if (counts[rank] < 0 || offset < 0 || counts[rank] > region.count() - offset)
      return fail(site.place, "the piece of rank %lld does not lie inside %s", (long long)rank, region.name);
    table[rank] = region.units(counts[rank]), table[length + rank] = region.units(offset);
  }
  return 0;
}

template <int length>
int gatherv(Site site, const Region& data, const Region& into, int64_t root, const int64_t (&counts)[length], const int64_t (&offsets)[length]) {
  SDFG_TRY(enter(site));
  SDFG_TRY(require_rank(site, "root", root));
  int table[2 * length] = {};
  SDFG_TRY(site.rank == root ? tabulate(site, into, counts, offsets, table) : 0);
  return collective(site, data, at_root(site, root, into),
                    SDFG_START(MPI_Gatherv(from, data.units(), data.type, to, table, table + length, data.type, root, site.comm)));
}

template <int length> int alltoallv(Site site, const Region& data, const Region& into, const int64_t (&sent)[length], const int64_t (&received)[length]) {
  SDFG_TRY(enter(site));
  int numbers[4 * length];
  SDFG_TRY(tabulate(site, data, sent, nullptr, numbers));
  SDFG_TRY(tabulate(site, into, received, nullptr, numbers + 2 * length));
  int* table = static_cast<int*>(__builtin_malloc(sizeof numbers));  // MPI reads it until the wait.
  if (!table) return 1;
  __builtin_memcpy(table, numbers, sizeof numbers);
  const int *there = table, *here = table + 2 * length;
  return collective(site, data, into, SDFG_EITHER(Alltoallv, Ialltoallv, from, there, there + length, data.type, to, here, here + length, data.type), table);
}

inline int rank(Site site, int64_t* result) {
  SDFG_TRY(enter(site));
  return *result = site.rank, 0;
}

inline int size(Site site, int64_t* result) {
  SDFG_TRY(enter(site));
  return *result = site.size, 0;
}

inline int split(Site site, int64_t* result, int color, int key) {
  SDFG_TRY(enter(site));
  MPI_Comm made;
  SDFG_TRY(checked(site.place, MPI_Comm_split(site.comm, color, key, &made)));
  return *result = (int64_t)made, 0;
}

// Each is made once, since making one is a collective call.
template <int length> int grid(Site site, int64_t* result, const int64_t (&dims)[length], const int64_t (&keep)[length]) {
  static __thread struct Grid { Grid* next; MPI_Comm comm; struct { int dims[length], keep[length]; } key; }* known;
  SDFG_TRY(enter(site));
  Grid wanted{known};
  int64_t members = 1;
  for (int dim = 0; dim < length; ++dim) {
    if (dims[dim] < 1 || dims[dim] > site.size || (members *= dims[dim]) > site.size)
      return fail(site.place, "%d ranks cannot fill a grid that has the extent %lld in dimension %d", site.size, (long long)dims[dim], dim);
    wanted.key.dims[dim] = dims[dim], wanted.key.keep[dim] = keep[dim];
  }
  for (const Grid* each = known; each; each = each->next)
    if (!__builtin_memcmp(&each->key, &wanted.key, sizeof wanted.key)) return *result = (int64_t)each->comm, 0;
  MPI_Comm all;
  const int periods[length] = {};
  SDFG_TRY(checked(site.place, MPI_Cart_create(site.comm, length, wanted.key.dims, periods, 0, &all)));
  if ((wanted.comm = all) != MPI_COMM_NULL) {
    SDFG_TRY(checked(site.place, MPI_Cart_sub(all, wanted.key.keep, &wanted.comm)));
    MPI_Comm_free(&all);
  }
  Grid* kept = static_cast<Grid*>(__builtin_malloc(sizeof wanted));
  if (!kept) return 1;
  return *(known = kept) = wanted, *result = (int64_t)wanted.comm, 0;
}

inline int from_fortran(Site site, int64_t* result, int64_t handle) {
  SDFG_TRY(require_start(site.place));
  return *result = (int64_t)MPI_Comm_f2c(MPI_Fint(handle)), 0;
}

inline int free(Site site) {
  SDFG_TRY(enter(site));
  return checked(site.place, MPI_Comm_free(&site.comm));
}

inline int abort(Site site, int code) {
  SDFG_TRY(enter(site));
  return checked(site.place, MPI_Abort(site.comm, code));
}
#undef SDFG_TRY
#undef SDFG_START
#undef SDFG_EITHER
}  // namespace
}  // namespace sdfg::mpi
