#include "ops/sending.h"

#include "capture/sightings.h"
#include "capture/trust.h"
#include "wire/channel.h"
#include "wire/pack.h"
#include "wire/rows.h"
#include "wire/session.h"

static void pack_digest(bool known, const Digest *digest) {
  pack_blob(&outbox, known ? digest : NULL, sizeof *digest);
}

// It is empty if the op could not have seen such a write.
static void pack_outside(const Operand *operand) {
  if (operand->saving == SAVING_TRUSTED)
    pack_blob(&outbox, "", 0);
  else
    pack_digest(operand->written_outside, &operand->outside);
}

static void pack_operand(const Op *op, const Operand *operand) {
  const Allocation *allocation = operand->allocation;
  PACK_ROW(OPERANDS, pack_int(&outbox, channel->process), pack_int(&outbox, op->number),
           pack_int(&outbox, operand - ITEMS(op->operands, Operand)),
           pack_chars(&outbox, op->paths.bytes + operand->path, operand->path_size),
           pack_int(&outbox, operand->role),
           pack_int_if(&outbox, allocation, allocation ? allocation->id : 0),
           pack_int(&outbox, allocation ? operand->address - allocation->facts.address : 0),
           pack_int(&outbox, operand->size), pack_int_if(&outbox, operand->parent >= 0, operand->parent),
           pack_int_if(&outbox, operand->held_at >= 0, operand->held_at),
           pack_digest(operand->known[BEFORE] && !op->status, &operand->digest[BEFORE]),
           pack_digest(operand->known[AFTER] && !op->status, &operand->digest[AFTER]), pack_outside(operand),
           pack_int_if(&outbox, operand->view, operand->view));
}

// As a JSON object. Each member in the buffer starts with a comma, and the first is dropped.
static void pack_detail(const Buffer *detail) {
  if (!detail->size) return pack_nil(&outbox);
  pack_chars_head(&outbox, detail->size + 1);
  buffer_add_text(&outbox, "{");
  buffer_add(&outbox, detail->bytes + 1, detail->size - 1);
  buffer_add_text(&outbox, "}");
}

static void pack_op(const Op *op, bool in_flight) {
  bool lacks_values = channel->size_limited && op->number > channel->size_limited &&
                      op->observation != UNOBSERVED && !op->status;
  PACK_ROW(
      OPS, pack_int(&outbox, channel->process), pack_int(&outbox, op->number), pack_int(&outbox, op->site),
      pack_int(&outbox, op->launch), pack_int(&outbox, op->occurrence),
      pack_int_if(&outbox, !in_flight, op->status),
      pack_int(&outbox, op->gaps | (in_flight ? GAP_IN_FLIGHT : 0) | (lacks_values ? GAP_SIZE_LIMIT : 0)),
      pack_int(&outbox, op->start - session_started), pack_int(&outbox, op->duration),
      pack_blob(&outbox, op->has_args ? op->args.bytes : NULL, op->args.size), pack_detail(&op->detail),
      pack_chars(&outbox, op->marker.size ? op->marker.bytes : NULL, op->marker.size),
      pack_int_if(&outbox, op->invocation, op->invocation));
  FOR_EACH (Operand, operand, op->operands) pack_operand(op, operand);
}

void op_announce_allocations(const Op *op) {
  if (op->generation != session_generation) return;
  FOR_EACH (Operand, operand, op->operands)
    if (operand->allocation) allocation_id(operand->allocation);
}

// The rows are wrapped in a blob, which the collector need open only if the final ones never follow.
void op_send_in_flight(const Op *op) {
  if (op->generation != session_generation) return;
  PACK_ROW(IN_FLIGHT, pack_int(&outbox, op->number), pack_blob_head(&outbox, 0));
  size_t start = outbox.size;
  pack_op(op, true);
  uint32_t big_endian_size = __builtin_bswap32(outbox.size - start);  // The blob's, known only now.
  memcpy(outbox.bytes + start - 4, &big_endian_size, 4);
  rows_send(NULL, 0);
}

void op_pack(const Op *op) {
  op_announce_allocations(op);
  pack_op(op, false);
}

void op_finish(Op *op) {
  trust_conclude(op);
  if (op->generation == session_generation) {
    sightings_end(op);
    op_pack(op);
    rows_send(NULL, 0);
    __atomic_sub_fetch(&channel->unfinished_ops, 1, __ATOMIC_SEQ_CST);
  }
  op_free(op);
}
