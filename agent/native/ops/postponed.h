// Queues the digests after a launch together with those before the next one, which halves our launches. A
// digest launch costs the host and the GPU some microseconds each, however little it reads.
//
// Until then the program must queue nothing else behind that launch, nor learn that it has ended. So each
// call that could do either flushes first. If no call comes, the sender does. Not with the lock, unless it
// says so.
#pragma once

#include "capture/op.h"

// Needs the lock. Takes over the op's regions, if they can wait.
bool postponed_offer(Op *op);

// Queues the op's regions, and any that were postponed. Returns how many of the op's own were queued.
size_t postponed_queue_with(Op *op);
void postponed_flush(void);

// These need the lock. The first is for the sender, and lets go of the lock if it flushes.
void postponed_flush_if_due(void);
void postponed_forget(void);

void postponed_close(void);  // As the process exits. Nothing waits any more.
