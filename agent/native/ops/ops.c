#include "ops/ops.h"

#include "base/clock.h"
#include "base/lock.h"
#include "capture/loans.h"
#include "capture/sightings.h"
#include "capture/slots.h"
#include "capture/snapshots.h"
#include "capture/sweeping.h"
#include "capture/trust.h"
#include "capture/turn.h"
#include "capture/waiting.h"
#include "capture/workspace.h"
#include "code/markers.h"
#include "code/variables.h"
#include "frameworks/scopes.h"
#include "frameworks/views.h"
#include "memory/pointers.h"
#include "memory/pools.h"
#include "ops/floats.h"
#include "ops/held.h"
#include "ops/operands.h"
#include "ops/pooled.h"
#include "ops/postponed.h"
#include "ops/queries.h"
#include "ops/queued.h"
#include "ops/sending.h"
#include "ops/sites.h"
#include "ops/steering.h"
#include "ops/strays.h"
#include "ops/transfers.h"
#include "ops/tripwire.h"
#include "runtime/loaded.h"
#include "wire/channel.h"
#include "wire/session.h"

enum { ANY_ORDER_LAUNCH = 1 };  // hipExtAnyOrderLaunch. Such a kernel could overtake a queued digest.

static __thread u64 latest_of_thread;

u64 ops_latest_of_thread(void) { return latest_of_thread; }

static bool moves_data(OpKind kind) { return kind == OP_LAUNCH || kind == OP_COPY || kind == OP_MEMSET; }

bool ops_would_select(const Kernel *kernel, u64 launches_ahead) {
  u64 launch = LOAD(channel->launches) + launches_ahead;
  if (launch < channel->first_launch || (channel->last_launch && launch > channel->last_launch)) return false;
  return !kernel || kernel->selected;
}

static Op *create(const Call *call, OpKind kind) {
  Op *op = op_allocate();
  op->kind = kind;
  op->runtime = call->runtime;
  op->stream = call->field.stream;
  op->gaps = call->gaps;
  op->blocking = call->field.blocking;
  op->event = call->field.event;
  op->stop_event = call->field.stop_event;
  bool may_wait = kind == OP_CALL && !call->orders_nothing;
  op->edge = call->field.edge ?: may_wait ? EDGE_UNKNOWN : op->blocking ? EDGE_BLOCKING : EDGE_NONE;
  op->is_plain_launch = kind == OP_LAUNCH && !call->place.graph && !op->stop_event && !op->blocking;
  op->gathered = call->gathered;
  if ((op->workspace = call->workspace)) {
    op->context = op->workspace->context;
    op->device = op->workspace->device;
  } else if (op->runtime) {
    op->context = op->runtime->platform->context(op->runtime, op->stream, &op->device);
  }
  return op;
}

static void describe(Op *op, const Call *call) {
  op->generation = session_generation;
  if (!op->runtime) return;
  runtime_describe_device(op->runtime, op->device);
  variables_update(op->runtime);
  if (!moves_data(op->kind)) return;
  op->scope = call->kept_scope ? *call->kept_scope : scopes_find();
  op->kept_views = call->kept_views;
  views_settle_arguments(op->runtime);
  if (op->kind == OP_LAUNCH)
    operands_of_launch(op, call);
  else
    operands_of_transfer(op, call);
  views_note_use(op);
  if (!call->kept_scope) scopes_narrow(op);
}

Op *op_describe(const Call *call, OpKind kind) {
  Op *op = create(call, kind);
  describe(op, call);
  return op;
}

static void describe_branch(Op *op, const GraphPlace *place) {
  op_add_detail(op, "branch", place->branch);
  buffer_add_text(&op->detail, ",\"after\":[");
  for (int other = 0, listed = 0; other < MAX_BRANCHES; other++) {
    if (!place->awaited[other]) continue;
    if (listed++) buffer_add_text(&op->detail, ",");
    buffer_add_number(&op->detail, place->awaited[other]);
  }
  buffer_add_text(&op->detail, "]");
}

static void number(Op *op, const Call *call) {
  op->number = latest_of_thread = ++session_op_count;
  if (op->kind == OP_LAUNCH) {
    STORE(channel->launches, channel->launches + 1);
    op->occurrence = kernel_count_launch(op->kernel);
    u64 recording = STATE_RECORDING;
    if (channel->stop_after_window && channel->launches == channel->last_launch)
      __atomic_compare_exchange_n(&channel->state, &recording, STATE_STOPPING, false, __ATOMIC_ACQ_REL,
                                  __ATOMIC_RELAXED);
  }
  op->launch = channel->launches;
  op->invocation = scopes_first_op(&op->scope, hash_step(call->place.graph, call->place.launch), op->number);
  op->site = site_of(op, call);
  markers_write(&op->marker);
  if (call->place.graph) {
    op_add_detail(op, "graph", call->place.graph);
    op_add_detail(op, "replay", call->place.launch);  // The file format's word for a graph launch.
    op_add_detail(op, "node", call->place.node);
  }
  if (call->place.awaited) describe_branch(op, &call->place);
  u64 event = op->event ?: op->stop_event;
  if (event) op_add_detail(op, "event", event_id(event));
  if (op->edge == EDGE_AFTER_VALUE && call->field.address) {
    op_add_detail(op, "address", call->field.address);
    op_add_detail(op, "value", call->field.value);
  }
  if (!op_is_host_wait(op) && op->edge != EDGE_WATCHDOG_QUERY) queries_note_work();
}

// Decides whether and how the op's memory is looked at.
static void plan(Op *op, bool can_queue) {
  if (!moves_data(op->kind)) return;
  // An op between two launches is selected with the later one.
  if (!ops_would_select(op->kernel, op->kind != OP_LAUNCH) || (op->kernel && !op->scope.selected)) {
    op->gaps = GAP_UNSELECTED;
  } else if (channel->capture == CAPTURE_CALLS) {
    op->gaps &= GAP_UNDECODED;
  } else if (op->gaps & (GAP_UNDECODED | GAP_CAPTURE_OPEN | GAP_WHOLE_GRAPH)) {
    return;
  } else if (can_queue) {
    op->observation = QUEUED;
  } else if (op->has_turn && !(op->kernel && op->kernel->never_wait)) {
    op->observation = WAITED;
  } else {
    op->gaps |= GAP_NOT_WAITED;
  }
}

// Reading an operand may show pointers in it, whose targets are operands too. So repeat until none is new.
static void snapshot_with_hidden_operands(Op *op) {
  for (size_t followed = 0; snapshot_operands(op, BEFORE) && op->kind == OP_LAUNCH;) {
    size_t known = COUNT(op->operands, Operand);
    global_lock();
    operands_follow_pointers(op, followed, known);
    floats_assign(op, known);
    global_unlock();
    if (COUNT(op->operands, Operand) == known) break;
    followed = known;
  }
}

// With digests, device memory is never read. So a pointer table that launches in the window use can be seen
// only as it is uploaded, which may be before the window.
static bool is_copy_before_digests(const Op *op) {
  return op->kind == OP_COPY && channel->capture == CAPTURE_DIGESTS && op->launch + 1 < channel->first_launch;
}

Op *op_begin(const Call *call, OpKind kind) {
  Op *op = create(call, kind);
  if (kind == OP_LAUNCH && !call->kernel) kernel_prepare(op->runtime, &call->field, op->device);
  bool can_queue = false;
  if (moves_data(kind) && channel->capture != CAPTURE_CALLS) {
    can_queue = channel->capture == CAPTURE_DIGESTS && (op->gathered || workspace_can_digest(op));
    op->has_turn = !can_queue && turn_take();
  }
  global_lock();
  // Counted before the check, so that a recorder that is stopping sees either no op or this one.
  __atomic_add_fetch(&channel->unfinished_ops, 1, __ATOMIC_SEQ_CST);
  if (__atomic_load_n(&channel->state, __ATOMIC_SEQ_CST) != STATE_RECORDING || channel_session_is_new()) {
    __atomic_sub_fetch(&channel->unfinished_ops, 1, __ATOMIC_SEQ_CST);
    turn_end(op);
    op_free(op);
    global_unlock();
    postponed_flush();
    return NULL;
  }
  describe(op, call);
  if (pooled_admit(op, can_queue)) can_queue = false;
  if (kind == OP_LAUNCH) strays_look_before_pointers(op);
  number(op, call);
  plan(op, can_queue && !(call->field.launch_flags & ANY_ORDER_LAUNCH));
  if (kind == OP_LAUNCH && op->observation == WAITED) tripwire_add(op);
  sightings_begin(op);
  loans_inspect(op);
  if (is_copy_before_digests(op)) operands_note_copied_pointers(op);
  if (op->observation == WAITED) {
    if (op->kernel) kernel_keep_code(op->kernel, op->device);
    floats_assign(op, 0);
    global_unlock();
    if (waiting_admits(op)) snapshot_with_hidden_operands(op);
    global_lock();
    if (!(op->gaps & GAP_NOT_WAITED)) sweeping_do_before(op);
  } else {
    for (size_t i = 0; i < COUNT(op->operands, Operand); i++) {
      if (op->observation == QUEUED) queued_note_pointers(op, i);
      if (kind == OP_LAUNCH) operands_follow_pointers(op, i, i + 1);
    }
    floats_assign(op, 0);
  }
  if (channel->steered && moves_data(kind)) {
    global_unlock();
    steering_consult(op, BEFORE);
    global_lock();
  }
  tripwire_lay(op);
  op->start = now();
  op_announce_allocations(op);
  if (!op->gathered) op_send_in_flight(op);
  global_unlock();
  pooled_before_call(op);
  if (op->observation != WAITED) turn_end(op);
  if (op->observation == QUEUED && !(op->gaps & GAP_NOT_WAITED))
    queued_digests(op, BEFORE);
  else
    postponed_flush();
  return op;
}

// Where ops are waited for, a delay would always last until it timed out, and would serve no purpose.
bool op_leave_out(Op *op) {
  if (!op || !op->is_plain_launch || !op->kernel->only_delays) return false;
  global_lock();
  bool waits = op->observation == WAITED || (op->observation == QUEUED && pools_any_watched());
  global_unlock();
  if (waits) op_add_detail(op, "left_out", 1);
  return waits;
}

static void record_failure(Op *op) {
  const char *name = op->runtime->platform->error_name(op->runtime, op->status);
  if (name) buffer_print(&op->detail, ",\"error\":\"%.80s\"", name);
  op->gaps &= GAP_UNSELECTED;
  __atomic_fetch_add(&channel->failed_calls, 1, __ATOMIC_RELAXED);
}

// Addresses differ between runs, and digests cannot show that two uploads differ in nothing else. So the op
// says how many it carries, for the diff to allow for.
static void count_copied_pointers(Op *op) {
  const Operand *dst = ITEMS(op->operands, Operand);
  size_t count = 0;
  if (op->operands.size && dst->block) pointers_within(dst->block, dst->address, dst->size, &count);
  if (count) op_add_detail(op, "pointers", count);
}

// Takes the lock, and keeps it.
static void conclude(Op *op, int status) {
  op->status = status;
  if (status) {
    record_failure(op);
  } else if (op->observation == WAITED) {
    op->stream_is_idle = op->kind == OP_ALLOCATE;  // Fresh host memory has no work to wait for.
    snapshot_operands(op, AFTER);
  } else if (op->observation == QUEUED) {
    queued_after_call(op);
    snapshot_host_operands(op);
  }
  op->duration = now() - op->start;
  if (channel->steered && moves_data(op->kind) && !status) steering_consult(op, AFTER);
  global_lock();
  if (!status && (op->gaps & GAP_NOT_WAITED) && op->observation != QUEUED) waiting_leave_running(op);
  if (!status && (op->gaps & GAP_UNSELECTED) && channel->capture != CAPTURE_CALLS)
    waiting_note_unselected(op);
  if (!status && op->kind == OP_COPY && op->observation != UNOBSERVED) count_copied_pointers(op);
  if (op->observation != QUEUED || (op->gaps & GAP_NOT_WAITED)) trust_give_up(op);
  if (!status) loans_update(op);
  pooled_after_call(op);
  floats_remember(op);
  views_note_use(op);  // It has gained the operands that lie behind pointers.
  turn_end(op);
}

void op_end(Op *op, int status) {
  if (!op) return;
  conclude(op, status);
  bool synchronised = op_synchronises(op);
  if (!held_add(op)) op_finish(op);
  if (synchronised)
    held_send_landed();  // The program may abort on seeing the results, and held ops would be lost.
  global_unlock();
}

void op_end_ahead(Op *op, Buffer *gathered) {
  op->gathered = gathered;
  conclude(op, 0);
  op->gathered = NULL;
  global_unlock();
}

void op_confirm(Op *op, int status, bool digested) {
  if (!digested) slots_read(op);  // A launch that failed may have run in part, so its slots stay taken.
  if ((op->status = status)) record_failure(op);
  if (!digested || !held_add(op)) op_finish(op);
}
