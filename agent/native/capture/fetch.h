// Brings chunks to the host in batches, and digests and sends them. The op must have the turn.
#pragma once

#include "capture/op.h"

typedef struct {
  Op *op;
  char *staging;
  size_t used;
  Buffer pieces;
} Fetch;

// `claimed` says that `digest` already holds what the device made of the chunk.
void fetch_chunk(Fetch *fetch, const Operand *operand, u64 address, size_t size, Digest *digest,
                 bool claimed);
void fetch_finish(Fetch *fetch);

// For memory that the host can address. Returns false if it is not there after all.
bool fetch_from_host(Op *op, const Operand *operand, u64 offset, size_t size, Digest *digest);
