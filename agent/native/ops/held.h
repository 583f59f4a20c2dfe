// Holds ops whose calls have returned until their queued digests have landed. A background thread then sends
// them, in order, so that the program waits for the GPU only when too many are held, and at its end.
#pragma once

#include "capture/op.h"

// These need the lock.
bool held_add(Op *op);                  // False if it need not be held; the caller then finishes it.
bool held_wait_for_room(const Op *op);  // Lets go of the lock meanwhile. False at the deadline.
void held_send_landed(void);
void held_start_sender(void);  // Unless it runs. It also makes the sweeps that are owed at the end.

// Waits, up to the deadline, until no op is held. It takes no lock, so it is safe in a signal handler's exit.
void held_drain(void);
void held_flush(void);   // Drains, then sends the rest as they are, since their pinned memory is about to go.
void held_forget(void);  // In a forked child.
