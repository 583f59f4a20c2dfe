#include "ops/queued.h"

#include "base/lock.h"
#include "capture/slots.h"
#include "capture/trust.h"
#include "capture/waiting.h"
#include "capture/workspace.h"
#include "memory/pointers.h"
#include "ops/held.h"
#include "ops/postponed.h"
#include "runtime/guard.h"
#include "wire/channel.h"

void queued_digests(Op *op, Moment moment) {
  if (op->gaps & GAP_NOT_WAITED) return;
  Buffer *regions = &op->regions;
  regions->size = 0;
  global_lock();
  if (held_wait_for_room(op)) {
    if (moment == BEFORE) trust_plan(op);
    slots_assign(op, moment, regions);
  } else {
    op->gaps |= GAP_NOT_WAITED;
  }
  size_t count = COUNT(*regions, JobRegion), queued = count;
  if (moment == BEFORE || !postponed_offer(op)) {
    global_unlock();
    queued = postponed_queue_with(op);
    if (queued == count && (moment == BEFORE || !count)) return;
    global_lock();
  }
  for (size_t i = queued; i < count; i++) slots_withdraw(op, moment, ITEMS(*regions, JobRegion)[i].slot);
  if (queued == count) slots_keep_as_latest(op, regions);
  if (moment == AFTER) trust_remember(op);
  global_unlock();
}

void queued_note_pointers(Op *op, size_t operand_index) {
  const Operand *operand = &ITEMS(op->operands, Operand)[operand_index], *dst = ITEMS(op->operands, Operand);
  Block *block = operand->block;
  if (!block || !operand->wanted[BEFORE] || operand->role == ROLE_DESTINATION) return;
  // Reading all of a large buffer would slow each launch, so this stops at the first chunk without a pointer.
  for (u64 at = 0; block_is_on_host(block) && at < operand->size; at += CHUNK_BYTES)
    if (!pointers_note(op->runtime, block, operand->address + at, host_address_of(operand) + at,
                       least(operand->size - at, CHUNK_BYTES)))
      break;
  if (op->kind == OP_COPY && dst->block && dst->size == operand->size)
    pointers_copy(dst->block, dst->address, block, operand->address, operand->size);
}

// Once the program has seen the op end, it may write the operands from anywhere. So whatever tells it of the
// end must come after our digests: the call's stop event is recorded again, and a blocking call waits again.
void queued_after_call(Op *op) {
  queued_digests(op, AFTER);
  if (op->stop_event) RUN(op->runtime, EVENT_RECORD, op->stop_event, op->stream);
  bool host_involved = false, digest_queued = false;
  FOR_EACH (Operand, operand, op->operands) {
    host_involved |= !operand->block || operand->block->base.facts.host_address;
    digest_queued |= operand->slot[AFTER] != 0;
  }
  // The call itself has just waited for this stream, so this waits only for our digests.
  if (op->blocking && host_involved && digest_queued)
    waiting_for_stream(op->runtime, op->stream, channel->wait_ns);
}
