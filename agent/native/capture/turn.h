// Ops that are waited for take turns, so that each one's snapshots show its writes alone. An op has the turn
// from before its first snapshot until after its last, across the program's call.
#pragma once

#include "capture/op.h"

// Not with the lock. False if the holder seems stuck; the op then runs unobserved.
bool turn_take(void);
void turn_end(Op *op);  // If it has the turn.

// By these, other threads tell a slow holder from a stuck one. They do nothing in a thread without the turn.
void turn_note_step(void);
void turn_note_program_call(bool running);

void turn_forget(void);  // In a forked child.
