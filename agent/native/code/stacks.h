// Host call stacks, each sent once.
#pragma once

#include "base/base.h"

u64 stack_of(const void *hook_frame);  // Its id in the run, or 0 if there is none. Needs the lock.
void stacks_reset(void);
