// Digests made by the device in the program's own stream, and collected in the background.
#pragma once

#include "ops/ops.h"

// The host sees no device memory, so it looks for pointers in pinned memory and follows copies. Needs the
// lock.
void queued_note_pointers(Op *op, size_t operand_index);
void queued_digests(Op *op, Moment moment);
void queued_after_call(Op *op);
// Keeps the op until its digests, and those of the ops before it, have landed. Needs the lock.
bool queued_hold(Op *op);
void queued_send_landed(void);  // Needs the lock.

void queued_drain(void);   // Waits, up to the deadline, until no op is held. It takes no lock.
void queued_flush(void);   // Drains, then sends the rest as it is, since its pinned memory is about to go.
void queued_forget(void);  // In a forked child.
