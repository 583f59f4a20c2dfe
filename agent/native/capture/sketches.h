// Makes the sketches that no queued digest brings along. Not with the lock, unless it says so.
#pragma once

#include "capture/op.h"

// Whether the operand, with that digest, should have a sketch that was not sent yet. Needs the lock.
bool sketch_is_missing(const Op *op, const Operand *operand, Digest digest);

// Reads the operand once more, and sends its sketch if it still has that digest. Most digests have been seen
// before, so this costs less than sketching all of them at the first reading.
void sketch_on_device(Op *op, const Operand *operand, Digest digest);  // The op must have the turn.
void sketch_on_host(Op *op, const Operand *operand, Digest digest);
