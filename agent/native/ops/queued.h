// Digests that the device makes in the program's own stream, just before and after an op.
#pragma once

#include "capture/op.h"

// Needs the lock. Device memory never comes to the host here, so pointer tables are looked for in pinned
// memory and followed through copies.
void queued_note_pointers(Op *op, size_t operand_index);

// Not with the lock.
void queued_digests(Op *op, Moment moment);
void queued_after_call(Op *op);
