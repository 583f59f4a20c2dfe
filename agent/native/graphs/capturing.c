// Follows graphs while they are built. HIP gives back nothing of a plain copy node, and a framework
// frees a graph's tensors long before it is replayed, so both are noted as the node is made.
#include "actions/actions.h"
#include "base/heap.h"
#include "base/lock.h"
#include "base/map.h"
#include "graphs/graphs.h"
#include "memory/tensors.h"
#include "ops/ops.h"
#include "runtime/hooks.h"
#include "wire/session.h"

static Map notes;
static int open_captures;

const NodeNote *note_of(u64 node) { return (const NodeNote *)map_get(&notes, node); }

static void free_note(void *note) {
  if (note) buffer_free(&((NodeNote *)note)->tensors);
  free(note);
}

static void set_note(u64 node, NodeNote *note) { free_note((void *)map_put(&notes, node, (u64)note)); }

static NodeNote *copy_note(const Fields *copy) {
  NodeNote *note = allocate_zeroed(sizeof *note);
  note->has_copy = copy != NULL;
  if (copy) note->copy = *copy;
  return note;
}

void notes_reset(void) {
  map_clear(&notes, free_note);
  STORE(open_captures, 0);
}

bool any_capture_is_open(void) { return LOAD(open_captures) > 0; }

bool stream_is_capturing(Call *call) {
  u64 stream = call->field.stream;
  int capturing = 0;
  if (stream > STREAM_LEGACY)
    return RUN(call->runtime, IS_CAPTURING, stream, AT(capturing)) == 0 && capturing;
  if (call->hook->action == on_sync || call->hook->action == on_allocate || call->hook->action == on_free)
    return false;
  // A capture that began before an attach shows only by making this question fail.
  if (any_capture_is_open() || (session_attached && ASK(call->runtime, IS_CAPTURING, stream, AT(capturing))))
    call->gaps |= GAP_CAPTURE_OPEN;
  return false;
}

u64 on_begin_capture(Call *call) {
  __atomic_add_fetch(&open_captures, 1, __ATOMIC_ACQ_REL);
  u64 result = call_real(call);
  if ((int)result) __atomic_sub_fetch(&open_captures, 1, __ATOMIC_ACQ_REL);
  return result;
}

u64 on_end_capture(Call *call) {
  enum { WRONG_THREAD = 908, UNMATCHED = 903 };
  bool was_open = stream_is_capturing(call);
  u64 result = call_real(call);
  if (was_open && (int)result != WRONG_THREAD && (int)result != UNMATCHED && any_capture_is_open())
    __atomic_sub_fetch(&open_captures, 1, __ATOMIC_ACQ_REL);
  return result;
}

// The node that the stream's next one would follow. False if the runtime does not say.
static bool last_node(const Call *call, u64 *node) {
  u64 status = 0, id, graph, count = 0;
  const u64 *nodes = NULL;
  if (RUN(call->runtime, CAPTURE_INFO, call->field.stream, AT(status), AT(id), AT(graph), AT(nodes),
          AT(count)))
    return false;
  *node = count ? nodes[count - 1] : 0;
  return true;
}

// HIP's nodes keep these to themselves, so only the graph can run them rightly.
static bool hides_state(const Call *call, OpKind kind) {
  const Fields *f = &call->field;
  bool partial_block = f->work_items && (f->grid_x % most(f->block_x, 1) || f->grid_y % most(f->block_y, 1) ||
                                         f->grid_z % most(f->block_z, 1));
  return f->hides_state || f->stop_event || partial_block || (kind == OP_MEMSET && f->depth > 1);
}

u64 graphs_capture(Call *call, OpKind kind) {
  if (kind == OP_SYNC) return call_real(call);
  NodeNote *note = copy_note(kind == OP_COPY ? &call->field : NULL);
  global_lock();
  Op *op = op_describe(call, kind);
  FOR_EACH (Operand, operand, op->operands)
    if (operand->allocation && operand->allocation->facts.kind == MEMORY_TENSOR)
      *APPEND(note->tensors, TensorBounds) = tensors_capture(as_tensor(operand->allocation));
  note->context = op->context;
  note->needs_graph = hides_state(call, kind);
  bool does_something = op->operands.size || kind == OP_LAUNCH || kind == OP_CALL;
  op_free(op);
  global_unlock();
  u64 previous = 0, node = 0;
  bool known = last_node(call, &previous);
  u64 result = call_real(call);
  known = known && last_node(call, &node);
  if (known && node != previous) {
    global_lock();
    set_note(node, note);
    global_unlock();
    return result;
  }
  free_note(note);
  // It failed, or this runtime ran it in spite of the capture.
  call->gaps |= GAP_CAPTURE_OPEN;
  if ((int)result || (known && does_something))
    op_end(op_begin(call, (int)result ? OP_CALL : kind), (int)result);
  return result;
}

u64 on_note_copy_node(Call *call) {
  u64 result = call_real(call);
  if ((int)result) return result;
  global_lock();
  set_note(call->field.out ? word_at((const void *)call->field.out) : call->field.node,
           copy_note(&call->field));
  global_unlock();
  return result;
}

static u64 child_of(Runtime *runtime, u64 node) {
  u64 child = 0;
  if (type_of_node(runtime, node) == NODE_IS_CHILD) ASK(runtime, NODE_CHILD, node, AT(child));
  return child;
}

// A note must not outlive its node: another could get the same handle, and be replayed by it.
static void forget_nodes_of(Runtime *runtime, u64 graph) {
  Buffer nodes = {0};
  if (graph && notes.used) list_nodes(runtime, graph, &nodes);
  FOR_EACH (u64, node, nodes) {
    forget_nodes_of(runtime, child_of(runtime, *node));
    set_note(*node, NULL);
  }
  buffer_free(&nodes);
}

u64 on_forget_graph(Call *call) {
  global_lock();
  forget_nodes_of(call->runtime, call->field.graph);
  global_unlock();
  return call_real(call);
}

u64 on_forget_node(Call *call) {
  global_lock();
  if (call->field.node) forget_nodes_of(call->runtime, child_of(call->runtime, call->field.node));
  set_note(call->field.node, NULL);
  global_unlock();
  return call_real(call);
}

static void clone_notes(Runtime *runtime, u64 graph, u64 clone) {
  Buffer nodes = {0};
  forget_nodes_of(runtime, clone);
  if (graph && clone && notes.used) list_nodes(runtime, graph, &nodes);
  FOR_EACH (u64, node, nodes) {
    u64 twin = 0, child = child_of(runtime, *node);
    const NodeNote *note = note_of(*node);
    if ((!note && !child) || ASK(runtime, NODE_IN_CLONE, AT(twin), *node, clone)) continue;
    if (child) clone_notes(runtime, child, child_of(runtime, twin));
    if (!note) continue;
    NodeNote *copy = duplicate(note, sizeof *note);
    copy->tensors = (Buffer){0};
    buffer_add(&copy->tensors, note->tensors.bytes, note->tensors.size);
    set_note(twin, copy);
  }
  buffer_free(&nodes);
}

static u64 clone_into(Call *call, bool as_child) {
  u64 result = call_real(call);
  if ((int)result) return result;
  u64 made = word_at((const void *)call->field.out);
  global_lock();
  clone_notes(call->runtime, call->field.graph, as_child ? child_of(call->runtime, made) : made);
  global_unlock();
  return result;
}

u64 on_clone_graph(Call *call) { return clone_into(call, false); }
u64 on_add_child_graph(Call *call) { return clone_into(call, true); }
