#include "ops/tripwire.h"

#include "memory/pools.h"
#include "ops/operands.h"
#include "wire/channel.h"

static u64 address;

void tripwire_lay(const Op *op) {
  if (op->number == channel->tripwire_op && channel->tripwire_position < COUNT(op->operands, Operand))
    address = ITEMS(op->operands, Operand)[channel->tripwire_position].address;
}

void tripwire_add(Op *op) {
  Reach reach;
  if (!address || !channel->tripwire_op || !reach_of(NULL, address, &reach)) return;
  // A pool is swept after each launch anyway.
  if (reach.abandoned || pool_is_watched(reach.block) || COUNT(op->operands, Operand) >= MAX_OPERANDS) return;
  operands_add(op, "tripwire", ROLE_REACHED, address, &reach);
}
