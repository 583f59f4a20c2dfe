#include "capture/op.h"

#include "base/heap.h"

static Op *spare;  // With its buffers, to save allocating them for the next op.
static u64 existing;

bool any_op_exists(void) { return LOAD(existing); }

Op *op_allocate(void) {
  __atomic_add_fetch(&existing, 1, __ATOMIC_RELAXED);
  Op *op = __atomic_exchange_n(&spare, NULL, __ATOMIC_ACQUIRE);
  return op ? op : allocate_zeroed(sizeof *op);
}

void op_drop_chunks(Operand *operand) {
  free(operand->chunks);
  operand->chunks = NULL;
}

void op_free(Op *op) {
  __atomic_sub_fetch(&existing, 1, __ATOMIC_RELAXED);
  FOR_EACH (Operand, operand, op->operands) {
    if (operand->chunks) op_drop_chunks(operand);
    if (!operand->block) continue;
    allocation_release(operand->allocation);
    allocation_release(&operand->block->base);
  }
  *op = (Op){.args = op->args,
             .detail = op->detail,
             .marker = op->marker,
             .operands = op->operands,
             .paths = op->paths,
             .checks = op->checks};
  op->args.size = op->detail.size = op->marker.size = op->operands.size = op->paths.size = op->checks.size =
      0;
  if (!(op = __atomic_exchange_n(&spare, op, __ATOMIC_ACQ_REL))) return;
  Buffer *buffers[] = {&op->args, &op->detail, &op->marker, &op->operands, &op->paths, &op->checks};
  for (size_t i = 0; i < LENGTH(buffers); i++) buffer_free(buffers[i]);
  free(op);
}

void op_add_detail(Op *op, const char *key, u64 value) {
  buffer_add_text(&op->detail, ",\"");
  buffer_add_text(&op->detail, key);
  buffer_add_text(&op->detail, "\":");
  buffer_add_number(&op->detail, value);
}
