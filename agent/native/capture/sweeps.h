// Sends the rows of sweeps: digests of memory that the ops of some stretch did not measure. Needs the lock.
#pragma once

#include "../../device/job.h"
#include "base/base.h"

typedef struct {
  u64 allocation, offset, size;  // The allocation's id, and the part of it.
  u64 since, until;              // The op that last measured it, and the last op before this digest.
} SweptPart;

// `expected` is what those ops took it to hold, or NULL if they were known to write it.
void sweeps_send(const SweptPart *part, const Digest *expected, const Digest *found);
