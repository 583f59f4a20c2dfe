// Waits for the GPU without ever deadlocking the program. A kernel may be waiting for something that
// the program has yet to do, so every wait has a deadline.
#pragma once

#include "capture/op.h"

int waiting_for_stream(Runtime *runtime, u64 stream, u64 patience);  // Returns the stream's status.
// These two mark the op if they give up.
bool waiting_on_behalf_of(Op *op, u64 stream);
bool waiting_until_idle(Op *op);
// False, with the op marked, if it is bound to wait behind one that was given up on.
bool waiting_admits(Op *op);

// These need the lock.
void waiting_leave_running(const Op *op);
void waiting_note_unselected(const Op *op);
bool waiting_anything_stuck(void);
void waiting_forget_stream(u64 stream);
void waiting_reset(void);
