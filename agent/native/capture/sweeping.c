#include "capture/sweeping.h"

#include "base/clock.h"
#include "base/lock.h"
#include "capture/slots.h"
#include "capture/trust.h"
#include "capture/waiting.h"
#include "capture/workspace.h"
#include "runtime/guard.h"
#include "wire/channel.h"
#include "wire/session.h"

static void queue(Op *op) {
  slots_assign(op, BEFORE, &op->regions);
  global_unlock();
  const JobRegion *regions = ITEMS(op->regions, JobRegion);
  size_t count = COUNT(op->regions, JobRegion), queued = workspace_digest(op, regions, count, false);
  global_lock();
  for (size_t i = queued; i < count; i++) slots_withdraw(op, BEFORE, regions[i].slot);
}

// An op in the agent's own stream, which gets no row.
static Op *own_op(Workspace *workspace) {
  Op *op = op_allocate();
  op->runtime = workspace->runtime;
  op->workspace = workspace;
  op->stream = workspace->stream;
  op->generation = session_generation;
  op->number = session_op_count + 1;
  return op;
}

static bool lands_in_time(Op *op) {
  queue(op);
  for (Pacer pacer = {0}; !slots_have_landed(op) && pace_unlocked(&pacer) <= channel->wait_ns;) continue;
  return slots_have_landed(op);
}

// Streams share hardware queues, so the agent's may be stuck behind a kernel that waits for the program.
static bool passes_trial(Workspace *workspace) {
  Op *op = own_op(workspace);
  *APPEND(op->sweeps, Sweep) = (Sweep){.address = (u64)workspace->sums, .size = 16};
  bool landed = lands_in_time(op);
  slots_read(op);
  op_free(op);
  return landed;
}

// A digest cannot be withdrawn, and a late one would read memory that is gone. So it is queued only after a
// trial on the agent's own memory, and is then waited for however long it takes. With `alone` the program
// is not held up, and the result counts only if no op came meanwhile.
static void make_in(Workspace *workspace, u64 address, u64 size, bool alone) {
  // Once the recording has ended, frees go unseen.
  if (LOAD(channel->state) != STATE_RECORDING || !workspace_is_current(workspace)) return;
  if (!passes_trial(workspace) || !trust_is_quiet(address, size)) return;
  Op *op = own_op(workspace);
  trust_call_in(op, address, size);
  if (!lands_in_time(op) && !alone) {
    global_unlock();
    waiting_for_stream(op->runtime, op->stream, UINT64_MAX);
    global_lock();
  }
  if (!alone || op->number == session_op_count + 1) slots_read(op);
  trust_conclude(op);
  op_free(op);
}

typedef struct {
  Workspace *workspace;
  u64 address, size;
} Owed;

static void make_if_quiet(const Owed *owed) {
  if (trust_is_quiet(owed->address, owed->size)) make_in(owed->workspace, owed->address, owed->size, false);
}

static void make_aside(void *owed) {
  global_lock();
  make_if_quiet(owed);
  global_unlock();
}

void sweeping_do(u64 address, u64 size) {
  for (Pacer pacer = {0}; !trust_is_quiet(address, size) && pace_unlocked(&pacer) <= channel->wait_ns;)
    continue;
  Workspace *workspace = trust_owed_by(address, size);
  Owed owed = {workspace, address, size};
  if (workspace && workspace_is_current(workspace)) {
    make_if_quiet(&owed);
  } else if (workspace) {
    global_unlock();
    runtime_run_aside(workspace->runtime, workspace->context, workspace->device, make_aside, &owed);
    global_lock();
  }
  trust_drop(NULL, address, size);
}

void sweeping_do_before(const Op *op) {
  FOR_EACH (Operand, operand, op->operands)
    if (operand->block && (operand->role == ROLE_REACHED || operand->role == ROLE_DESTINATION))
      sweeping_do(operand->address, operand->size);
}

void sweeping_queue(Op *op, u64 address, u64 size) {
  Workspace *workspace = trust_owed_by(address, size);
  if (workspace && workspace->context == op->context &&
      op->runtime->platform->may_launch(op->runtime, &(Fields){.stream = op->stream}, false)) {
    op->workspace = workspace;
    trust_call_in(op, address, size);
    queue(op);
  }
  trust_drop(NULL, address, size);
}

void sweeping_do_all(void) {
  for (Workspace *workspace; (workspace = trust_owed_by(0, UINT64_MAX));) {
    workspace_make_current(workspace);
    if (trust_is_quiet(0, UINT64_MAX)) make_in(workspace, 0, UINT64_MAX, true);
    trust_drop(workspace, 0, UINT64_MAX);
  }
  guard_leave();
}
