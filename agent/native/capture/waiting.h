// Waits for the GPU without ever deadlocking the program. A kernel may be waiting for something that the
// program has yet to do, so each wait here is a poll with a deadline.
#pragma once

#include "capture/op.h"

// None of these four is called with the lock.
int waiting_for_stream(Runtime *runtime, u64 stream, u64 patience);  // Returns the stream's status.
// These two give the op a gap, and return false, if the stream is late or reports a fault.
bool waiting_on_behalf_of(Op *op, u64 stream);
bool waiting_until_idle(Op *op);  // For the op's own stream.
// Before an op's first snapshot. False, with a gap for the op, if it is bound to queue behind a stuck stream:
// waiting for it would only cost another deadline.
bool waiting_admits(Op *op);

// These need the lock.
void waiting_leave_running(const Op *op);    // It was not waited for, so its stream counts as stuck.
void waiting_note_unselected(const Op *op);  // Its stream counts as unwatched.
bool waiting_anything_stuck(void);
void waiting_forget_stream(u64 stream);
void waiting_reset(void);
