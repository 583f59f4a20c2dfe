// The global lock. It guards the channel and nearly all that the agent knows; "the lock" in a comment means
// this one. Never hold it across the program's own call or a wait for a stream: the GPU may be waiting for
// another of the program's threads, whose next call needs the lock.
#pragma once

#include "base/clock.h"

void global_lock(void);  // Not recursive.
void global_unlock(void);
bool global_lock_is_mine(void);

// `pace` for a loop that holds the lock. It lets go meanwhile, so whatever the lock guards may have changed.
u64 pace_unlocked(Pacer *pacer);

// For a caller that no hook has shielded from cancellation. The second takes what the first returned.
int global_lock_outside_hook(void);
void global_unlock_outside_hook(int cancel_state);
