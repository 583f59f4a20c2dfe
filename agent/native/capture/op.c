#include "capture/op.h"

#include "base/heap.h"

// Freed ops keep their buffers, to save allocating them again. Held ops are freed many at a time.
enum { MAX_SPARES = 1024, MAX_SPARE_BYTES = 16 << 10 };

static Op *spares[MAX_SPARES];
static u64 spares_put, spares_taken;  // They are put with the lock, and taken without.
static u64 existing;

bool any_op_exists(void) { return LOAD(existing); }

Op *op_allocate(void) {
  __atomic_add_fetch(&existing, 1, __ATOMIC_RELAXED);
  for (u64 next = LOAD(spares_taken); next < LOAD(spares_put);) {
    Op *op = LOAD(spares[next % MAX_SPARES]);
    if (__atomic_compare_exchange_n(&spares_taken, &next, next + 1, false, __ATOMIC_ACQ_REL,
                                    __ATOMIC_ACQUIRE))
      return op;
  }
  return allocate_zeroed(sizeof(Op));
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
    if (operand->watch && !operand->watch->shadow.block) free((void *)operand->watch->shadow.address);
    free(operand->watch);
    allocation_release(operand->allocation);
    allocation_release(&operand->block->base);
  }
  *op = (Op){.args = op->args,
             .detail = op->detail,
             .marker = op->marker,
             .operands = op->operands,
             .paths = op->paths,
             .sweeps = op->sweeps,
             .regions = op->regions};
  Buffer *buffers[] = {&op->args,  &op->detail, &op->marker, &op->operands,
                       &op->paths, &op->sweeps, &op->regions};
  for (size_t i = 0; i < LENGTH(buffers); i++) buffers[i]->size = 0;
  if (spares_put - LOAD(spares_taken) < MAX_SPARES &&
      op->operands.capacity + op->args.capacity <= MAX_SPARE_BYTES) {
    STORE(spares[spares_put % MAX_SPARES], op);
    STORE(spares_put, spares_put + 1);
    return;
  }
  for (size_t i = 0; i < LENGTH(buffers); i++) buffer_free(buffers[i]);
  free(op);
}

void op_add_detail(Op *op, const char *key, u64 value) {
  buffer_add_text(&op->detail, ",\"");
  buffer_add_text(&op->detail, key);
  buffer_add_text(&op->detail, "\":");
  buffer_add_number(&op->detail, value);
}
