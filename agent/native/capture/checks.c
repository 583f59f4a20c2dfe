#include "capture/checks.h"

#include "base/clock.h"
#include "base/lock.h"
#include "capture/slots.h"
#include "capture/trust.h"
#include "capture/workspace.h"
#include "runtime/guard.h"
#include "wire/channel.h"
#include "wire/session.h"

static void queue(Op *op, u64 address, u64 size) {
  Buffer regions = {0};
  trust_call_in(op, address, size);
  slots_assign(op, BEFORE, &regions);
  global_unlock();
  size_t count = COUNT(regions, JobRegion),
         queued = workspace_digest(op, ITEMS(regions, JobRegion), count, false);
  global_lock();
  for (size_t i = queued; i < count; i++) slots_withdraw(op, BEFORE, ITEMS(regions, JobRegion)[i].slot);
  buffer_free(&regions);
}

// In the agent's own stream, by an op that gets no row. With `alone`, they count only if no op came
// meanwhile.
static void make_in(Workspace *workspace, u64 address, u64 size, bool alone) {
  if (!workspace_is_current(workspace)) return;
  Op *op = op_allocate();
  op->runtime = workspace->runtime;
  op->workspace = workspace;
  op->stream = workspace->stream;
  op->generation = session_generation;
  op->number = session_op_count + 1;
  queue(op, address, size);
  for (Pacer pacer = {0}; !slots_have_landed(op) && pace_unlocked(&pacer) <= channel->wait_ns;) continue;
  if (!alone || op->number == session_op_count + 1) slots_read(op);
  trust_conclude(op);
  op_free(op);
}

void checks_make(u64 address, u64 size) {
  for (Pacer pacer = {0}; !trust_is_quiet(address, size) && pace_unlocked(&pacer) <= channel->wait_ns;)
    continue;
  Workspace *workspace = trust_owed_by(address, size);
  if (workspace && trust_is_quiet(address, size)) make_in(workspace, address, size, false);
  trust_drop(NULL, address, size);
}

void checks_queue(Op *op, u64 address, u64 size) {
  Workspace *workspace = trust_owed_by(address, size);
  if (workspace && workspace->context == op->context &&
      op->runtime->platform->may_launch(op->runtime, &(Fields){.stream = op->stream}, false)) {
    op->workspace = workspace;
    queue(op, address, size);
  }
  trust_drop(NULL, address, size);
}

void checks_make_all(void) {
  for (Workspace *workspace; (workspace = trust_owed_by(0, UINT64_MAX));) {
    workspace_make_current(workspace);
    if (trust_is_quiet(0, UINT64_MAX)) make_in(workspace, 0, UINT64_MAX, true);
    trust_drop(workspace, 0, UINT64_MAX);
  }
  guard_leave();
}
