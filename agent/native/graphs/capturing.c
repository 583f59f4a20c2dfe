#include "graphs/capturing.h"

#include "base/lock.h"
#include "code/stacks.h"
#include "frameworks/views.h"
#include "graphs/notes.h"
#include "memory/tensors.h"
#include "ops/ops.h"
#include "runtime/guard.h"
#include "runtime/helpers.h"
#include "wire/session.h"

static int open_captures;

void capturing_note_begin(void) { __atomic_add_fetch(&open_captures, 1, __ATOMIC_ACQ_REL); }
void capturing_note_end(void) { __atomic_sub_fetch(&open_captures, 1, __ATOMIC_ACQ_REL); }
void capturing_reset(void) { STORE(open_captures, 0); }
bool any_capture_is_open(void) { return LOAD(open_captures) > 0; }

bool stream_is_capturing(const Call *call) {
  u64 stream = call->field.stream;
  int capturing = 0;
  return stream > STREAM_LEGACY && RUN(call->runtime, IS_CAPTURING, stream, AT(capturing)) == 0 && capturing;
}

bool work_is_captured(Call *call) {
  u64 stream = call->field.stream;
  if (stream > STREAM_LEGACY) return stream_is_capturing(call);
  int capturing = 0;
  // A capture that began before an attach shows only by making this question fail.
  if (any_capture_is_open() || (session_attached && ASK(call->runtime, IS_CAPTURING, stream, AT(capturing))))
    call->gaps |= GAP_CAPTURE_OPEN;
  return false;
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

// HIP's nodes do not give these settings back, so only the graph itself can run them rightly.
static bool hides_state(const Call *call, OpKind kind) {
  const Fields *f = &call->field;
  bool partial_block = f->work_items && (f->grid_x % most(f->block_x, 1) || f->grid_y % most(f->block_y, 1) ||
                                         f->grid_z % most(f->block_z, 1));
  return f->hides_state || f->stop_event || partial_block || (kind == OP_MEMSET && f->depth > 1);
}

static bool repeats_pointer(const Op *op, const Operand *operand) {
  for (const Operand *earlier = ITEMS(op->operands, Operand); earlier < operand; earlier++)
    if (earlier->address == operand->address && earlier->allocation == operand->allocation) return true;
  return false;
}

u64 capturing_add_node(Call *call, OpKind kind) {
  if (kind == OP_LAUNCH) kernel_prepare(call->runtime, &call->field, runtime_current_device(call->runtime));
  NodeNote *note = note_create(kind == OP_COPY ? &call->field : NULL);
  global_lock();
  Op *op = op_describe(call, kind);
  FOR_EACH (Operand, operand, op->operands)
    if (operand->allocation && operand->allocation->facts.kind == MEMORY_TENSOR &&
        !repeats_pointer(op, operand))
      *APPEND(note->tensors, TensorBounds) =
          tensors_capture(as_tensor(operand->allocation), operand->address);
  note->scope = op->scope;
  note->stack = stack_of(call->frame);
  views_keep(op, &note->views);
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
    note_set(node, note);
    global_unlock();
    return result;
  }
  note_free(note);
  // No node was added: the call failed, or this runtime ran it in spite of the capture.
  call->gaps |= GAP_CAPTURE_OPEN;
  if ((int)result || (known && does_something))
    op_end(op_begin(call, (int)result ? OP_CALL : kind), (int)result);
  return result;
}
