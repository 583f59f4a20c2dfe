// Sends the rows of the run's tables, each after its table's number. Needs the lock.
#pragma once

#include "ops/ops.h"

typedef struct {
  u64 kind;
  const char *call;
  u64 kernel, stream, device, thread, grid[3], block[3], shared, stack;
} Site;

void send_site(u64 id, const Site *site);
void send_allocation(const Allocation *allocation);
void send_op(const Op *op, bool in_flight);
void send_chunk(Digest digest, const void *bytes, size_t size);
void send_chunk_list(Digest digest, const Digest *chunks, size_t count);
