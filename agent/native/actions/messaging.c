// The action for calls to MPI. One that is given memory which the GPU can reach becomes an op, so that it can
// be seen to come before a wait. What MPI itself then asks of the runtime is recorded as usual.
#include "actions/actions.h"
#include "base/lock.h"
#include "memory/reach.h"
#include "ops/operands.h"
#include "ops/ops.h"

typedef struct {
  const char *path;
  u64 address, count, datatype;
  bool used;
} Message;

// MPI's handles are pointers or ints, and a word passes either. False if the library does not answer.
static bool ask(const char *name, u64 handle, void *first, void *second) {
  const Hook *service = layout_named(NULL, name);
  int (*function)(u64, void *, void *) = service ? service->real : NULL;
  return function && function(handle, first, second) == 0;
}

static bool is_gpu_memory(u64 address) {
  Reach reach;
  global_lock();
  bool found = reach_of(NULL, address, &reach);
  global_unlock();
  return found;
}

// A call ignores some arguments on some ranks, and those may hold anything.
static void heed_root(const Fields *f, Message *sent, Message *received) {
  int rank = 0, is_inter = 0;
  if (!ask("MPI_Comm_test_inter", f->communicator, &is_inter, NULL) || is_inter ||
      !ask("MPI_Comm_rank", f->communicator, &rank, NULL)) {
    sent->used = received->used = false;
  } else if (rank != (int)f->root) {
    sent->used &= !f->root_reads;
    received->used &= !f->root_writes;
  } else if (f->root_reads && f->src == f->dst) {
    received->used = false;  // The root of a broadcast.
  }
}

// Gives how many bytes are surely used, and moves the address to them. Of a type with holes, the first byte.
static u64 measure(Message *message) {
  int size = 0;
  int64_t bound = 0, extent = 0, first = 0, span = 0;
  if (!message->used || !ask("MPI_Type_size", message->datatype, &size, NULL) || size <= 0 ||
      !ask("MPI_Type_get_extent", message->datatype, &bound, &extent) ||
      !ask("MPI_Type_get_true_extent", message->datatype, &first, &span))
    return 0;
  message->address += first;
  return size != span ? 1 : size != extent ? (u64)size : size * message->count;
}

void before_mpi(const Call *call) {
  const Fields *f = &call->field;
  Message both[] = {
      {"send", f->src, f->src_count, f->src_datatype, !f->no_rank || f->src_peer != f->no_rank},
      {"receive", f->dst, f->dst_count, f->dst_datatype, !f->no_rank || f->dst_peer != f->no_rank}};
  for (int i = 0; i < 2; i++) both[i].used &= (int)both[i].count > 0 && is_gpu_memory(both[i].address);
  if (f->communicator && (both[0].used || both[1].used)) heed_root(f, &both[0], &both[1]);
  const u64 sizes[] = {measure(&both[0]), measure(&both[1])};
  if (!sizes[0] && !sizes[1]) return;
  Call access = *call;
  access.field.edge = EDGE_HOST_ACCESS;
  Op *op = op_begin(&access, OP_CALL);
  global_lock();
  for (int i = 0; op && i < 2; i++) {
    Reach reach;
    if (!sizes[i] || !reach_of(NULL, both[i].address, &reach)) continue;
    reach.size = least(reach.size, sizes[i]);
    operands_add(op, both[i].path, ROLE_SUBJECT, both[i].address, &reach);
  }
  global_unlock();
  op_end(op, 0);
}
