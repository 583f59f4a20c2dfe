// Time, and the pace of polling loops.
#pragma once

#include "base/base.h"

u64 now(void);
void sleep_for(u64 nanoseconds);  // Less than a second.

typedef struct {
  u64 last, waited;
} Pacer;

// Call it once in each round of a polling loop, starting from a zeroed Pacer. It yields at first, so that a
// short wait ends promptly, then sleeps ever longer. Returns the time since the first call.
u64 pace(Pacer *pacer);
