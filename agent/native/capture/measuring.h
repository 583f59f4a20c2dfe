// Gets the digest of each chunk of some device memory, and waits for them. It stores nothing. The op must
// have the turn, and not the lock.
#pragma once

#include "capture/op.h"

typedef struct {
  Block *block;
  u64 address, size;  // As the device sees it.
  Digest *chunks;     // Room for the results.
} Stretch;

// Each takes a buffer of Stretch, and returns whether all were measured.
bool measure_on_device(Op *op, const Buffer *stretches);  // The digest kernel must be able to read them.
bool measure_on_host(Op *op, const Buffer *stretches);
