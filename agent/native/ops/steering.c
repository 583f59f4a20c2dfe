#include "ops/steering.h"

#include "base/heap.h"
#include "base/lock.h"
#include "base/system.h"
#include "capture/bounds.h"
#include "capture/fetch.h"
#include "capture/sightings.h"
#include "capture/snapshots.h"
#include "capture/turn.h"
#include "capture/waiting.h"
#include "capture/workspace.h"
#include "ops/sending.h"
#include "wire/rows.h"
#include "wire/session.h"

_Static_assert((int)MAILBOX_BYTES <= (int)STAGING_BYTES, "an order must fit the staging buffer");
// The lists of chunks of 4 GiB of operands fill the mailbox, so an op is shown in pieces.
enum { PIECE_BYTES = MAILBOX_BYTES / 2 };

// The recorder answers with orders, one at a time, until it is done. agent/session/steering.py gives them.
typedef struct {
  OrderKind kind;
  u64 position, offset, size;  // A part of an operand.
  char *bytes;                 // What to write there. With ORDER_DONE, members for the op's `detail`.
} Order;

static Order ask(void) {
  Answer answer = channel_ask();
  Order order = {.kind = answer_word(&answer)};
  order.position = answer_word(&answer);
  order.offset = answer_word(&answer);
  order.size = answer_word(&answer);
  size_t given;
  order.bytes = answer_copy(&answer, &given);
  if (order.kind != ORDER_READ) order.size = given;
  return order;
}

static Order show(const Op *op, Moment moment) {
  op_pack(op);
  pack_array(&outbox, COUNT(op->operands, Operand));
  FOR_EACH (Operand, operand, op->operands)
    pack_blob(&outbox, operand->chunks, chunk_count(operand->size) * sizeof(Digest));
  size_t shown = 0;
  for (; outbox.size - shown > PIECE_BYTES; shown += PIECE_BYTES) {
    pack_blob(channel_question("steer_piece", 1), outbox.bytes + shown, PIECE_BYTES);
    channel_ask();
  }
  Buffer *out = channel_question("steer", 2);
  pack_int(out, moment);
  pack_blob(out, outbox.bytes + shown, outbox.size - shown);
  outbox.size = 0;
  return ask();
}

// NULL unless the order lies within memory that we may touch now.
static Operand *operand_of(const Op *op, const Order *order) {
  if (op->observation != WAITED || op->lost_chunks || (op->gaps & GAP_NOT_WAITED) ||
      order->position >= COUNT(op->operands, Operand) || order->size > MAILBOX_BYTES)
    return NULL;
  Operand *operand = ITEMS(op->operands, Operand) + order->position;
  bool inside = order->offset <= operand->size && order->size <= operand->size - order->offset;
  return operand->block && inside ? operand : NULL;
}

// Registered memory is the program's own, which may have protected it. So Linux does the copying there.
static bool transfer_on_host(const Operand *operand, const Order *order, char *staging) {
  char *place = (char *)host_address_of(operand) + order->offset;
  bool writes = order->kind == ORDER_WRITE;
  if (operand->block->base.facts.kind == MEMORY_REGISTERED)
    return writes ? write_safely((u64)place, staging, order->size)
                  : read_safely(staging, (u64)place, order->size);
  memcpy(writes ? place : staging, writes ? staging : place, order->size);
  return true;
}

// Moves the order's bytes between the operand and the staging buffer.
static bool transfer(Op *op, const Operand *operand, const Order *order, char *staging) {
  bool writes = order->kind == ORDER_WRITE;
  if (!waiting_until_idle(op)) return false;
  if (writes) memcpy(staging, order->bytes, order->size);
  if (operand->block->base.facts.host_address) {
    global_lock();  // So that no free can take it away.
    bool moved = !operand->block->off_limits && transfer_on_host(operand, order, staging);
    global_unlock();
    return moved;
  }
  bool queued = fetch_queue_copy(op, operand->block, operand->address + order->offset, staging, order->size,
                                 op->stream, writes ? TO_DEVICE : TO_HOST);
  if (waiting_until_idle(op)) return queued;
  workspace_abandon_staging(op);
  return false;
}

// The run must show the inputs that the op really gets. Operands in one block may overlap.
static void capture_inputs_again(Op *op) {
  bool any = false;
  FOR_EACH (Operand, replaced, op->operands) {
    if (!replaced->replaced) continue;
    any = true;
    replaced->replaced = false;
    FOR_EACH (Operand, operand, op->operands)
      if (operand->allocation == replaced->allocation) operand->known[BEFORE] = false;
  }
  if (any) snapshot_operands(op, BEFORE);
}

void steering_consult(Op *op, Moment moment) {
  global_lock();
  Order order = op->generation == session_generation ? show(op, moment) : (Order){0};
  while (order.kind != ORDER_DONE) {
    Operand *operand = operand_of(op, &order);
    if (operand && order.kind == ORDER_WRITE) sightings_note_replacement(op, operand);
    global_unlock();
    char *staging = operand ? workspace_staging(op) : NULL;
    bool done = staging && transfer(op, operand, &order, staging);
    if (operand && order.kind == ORDER_WRITE)
      bounds_note_replacement(op, operand, moment, order.offset, order.size);
    free(order.bytes);
    turn_note_step();
    global_lock();
    Buffer *out = channel_question("order_done", 2);
    pack_int(out, op->number);
    pack_blob(out, done ? staging : NULL, order.kind == ORDER_READ ? order.size : 0);
    order = ask();
  }
  global_unlock();
  if (order.size) buffer_add(&op->detail, order.bytes, order.size);
  free(order.bytes);
  FOR_EACH (Operand, operand, op->operands) op_drop_chunks(operand);
  if (moment == BEFORE) capture_inputs_again(op);
}
