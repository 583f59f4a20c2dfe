// The action for calls to MPI. One that is given memory which the GPU can reach becomes an op, so that it can
// be seen to come before a wait. What MPI itself then asks of the runtime is recorded as usual.
#include "actions/actions.h"
#include "base/lock.h"
#include "capture/sweeping.h"
#include "memory/reach.h"
#include "ops/operands.h"
#include "ops/ops.h"
#include "ops/pooled.h"

typedef struct {
  const char *path;
  u64 address, count, datatype;
  bool used;
} Message;

// A function of the library that the call is in. Its lines were declared just before the call's `item`.
static void *service(const Call *call, const char *name) {
  const Hook *line = call->hook->item;
  while (line && strcmp(line->name, name)) line = line->next_layout;
  return line ? line->real : NULL;
}

// MPI's handles are pointers or ints, and a word passes either. False if the library does not answer.
static bool ask_mpi(const Call *call, const char *name, u64 handle, void *first, void *second) {
  int (*function)(u64, void *, void *) = service(call, name);
  return function && function(handle, first, second) == 0;
}

// A question about a null handle would abort a program that handles its own call's error. Open MPI's null
// handles are addresses, which only their Fortran numbers lead to. MPICH's are constants.
static bool is_null(const Call *call, u64 handle, const char *converter, int in_open_mpi, unsigned in_mpich) {
  if (!call->field.open_mpi) return !(unsigned)handle || (unsigned)handle == in_mpich;
  u64 (*from_fortran)(int) = service(call, converter);
  return !handle || !from_fortran || handle == from_fortran(in_open_mpi);
}

static bool is_null_rank(const Call *call, u64 rank) { return (int)rank == (call->field.open_mpi ? -2 : -1); }

static bool is_gpu_memory(u64 address) {
  Reach reach;
  global_lock();
  bool found = reach_of(NULL, address, &reach);
  global_unlock();
  return found;
}

// A call ignores some arguments on some ranks, and those may hold anything.
static void drop_unused_at_this_rank(const Call *call, Message *sent, Message *received) {
  const Fields *f = &call->field;
  int rank = 0, is_inter = 0;
  if (is_null(call, f->communicator, "MPI_Comm_f2c", 2, 0x04000000) ||
      !ask_mpi(call, "MPI_Comm_test_inter", f->communicator, &is_inter, NULL) || is_inter ||
      !ask_mpi(call, "MPI_Comm_rank", f->communicator, &rank, NULL)) {
    sent->used = received->used = false;
  } else if (rank != (int)f->root) {
    sent->used &= !f->root_reads;
    received->used &= !f->root_writes;
  } else if (f->root_reads && f->src == f->dst) {
    received->used = false;  // The root of a broadcast.
  }
}

// Gives how many bytes are surely used, and moves the address to them. Of a type with holes, the first byte.
static u64 measure(const Call *call, Message *message) {
  int size = 0;
  int64_t bound = 0, extent = 0, first = 0, span = 0;
  if (!message->used || is_null(call, message->datatype, "MPI_Type_f2c", 0, 0x0c000000) ||
      !ask_mpi(call, "MPI_Type_size", message->datatype, &size, NULL) || size <= 0 ||
      !ask_mpi(call, "MPI_Type_get_extent", message->datatype, &bound, &extent) ||
      !ask_mpi(call, "MPI_Type_get_true_extent", message->datatype, &first, &span))
    return 0;
  message->address += first;
  return size != span ? 1 : size != extent ? (u64)size : size * message->count;
}

void before_mpi(const Call *call) {
  const Fields *f = &call->field;
  Message messages[] = {{"send", f->src, f->src_count, f->src_datatype, !is_null_rank(call, f->src_peer)},
                        {"receive", f->dst, f->dst_count, f->dst_datatype, !is_null_rank(call, f->dst_peer)}};
  Message *sent = &messages[0], *received = &messages[1];
  for (int i = 0; i < 2; i++)
    messages[i].used &= (int)messages[i].count > 0 && is_gpu_memory(messages[i].address);
  if (f->rooted && (sent->used || received->used)) drop_unused_at_this_rank(call, sent, received);
  const u64 sizes[] = {measure(call, sent), measure(call, received)};
  if (!sizes[0] && !sizes[1]) return;
  Call access = *call;
  access.field.edge = EDGE_HOST_ACCESS;
  Op *op = op_begin(&access, OP_CALL);
  global_lock();
  for (int i = 0; op && i < 2; i++) {
    Reach reach;
    if (!sizes[i] || !reach_of(NULL, messages[i].address, &reach)) continue;
    reach.size = least(reach.size, sizes[i]);
    operands_add(op, messages[i].path, ROLE_SUBJECT, messages[i].address, &reach);
    if (reach.block->used_by_mpi) continue;
    reach.block->used_by_mpi = true;
    sweeping_do(reach.block->base.facts.address, reach.block->base.facts.size);
  }
  global_unlock();
  if (op) pooled_before_call(op);
  op_end(op, 0);
}
