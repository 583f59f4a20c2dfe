// A shadow is a copy of the start of an operand as it was before its op. With one on the device, a recording
// that keeps no values can still find the very byte where a launch stopped writing, and digest what lay
// there. With one on the host, a recording of values stores garbage only once it has been written over. The
// op must have the turn, and not the lock.
#pragma once

#include "capture/op.h"

enum { SHADOW_BYTES = 64 << 20 };  // For all of one op's.

// Queues the copy to `*used` bytes into the agent's room for them, and moves that on. The shadow gets as much
// of `size` as there is room for, which may be nothing.
Operand shadow_take(Op *op, const Operand *operand, u64 size, u64 *used);
// The same in the agent's heap, where it has no block. The caller frees its address.
Operand shadow_take_to_host(Op *op, const Operand *operand, u64 size, u64 *used);
// Copies those of its bytes anew. If they cannot be read, it ends before them.
void shadow_update_on_host(Op *op, const Operand *operand, Operand *shadow, u64 start, u64 stop);
// Just past the last byte that has changed, among those from `start` to `stop`, which lie in one chunk. It is
// `start` if none has, and `stop` if they cannot be read. All three count from the operand's pointer.
u64 shadow_end_of_changes(Op *op, const Operand *operand, const Operand *shadow, u64 start, u64 stop);
