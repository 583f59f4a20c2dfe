// Brings chunks to the host in batches, and digests and sends them. Not with the lock. There is one staging
// buffer for each context, so an op that uses `fetch_chunk` must have the turn.
#pragma once

#include "capture/op.h"

typedef struct {
  Op *op;
  char *staging;
  size_t used;
  PartialSketch *sketch;  // Unless it is NULL, the chunks are of one operand, and are added to this.
  Buffer pieces;          // The chunks of the batch.
} Fetch;

// Adds a chunk to the batch. `digest` is filled in by the time that `fetch_finish` returns. `claimed` says
// that it already holds the device's digest of the chunk, which the bytes must then match.
void fetch_chunk(Fetch *fetch, const Operand *operand, u64 address, size_t size, Digest *digest,
                 bool claimed);
void fetch_finish(Fetch *fetch);

// For memory that the host can address. Returns false if it is not there after all.
bool fetch_from_host(const Fetch *fetch, const Operand *operand, u64 offset, size_t size, Digest *digest);

// Queues one copy between device memory and the staging buffer, in parts where virtual memory has seams.
typedef enum { TO_HOST, TO_DEVICE } Direction;
bool fetch_queue_copy(Op *op, const Block *block, u64 address, char *staged, u64 size, u64 stream,
                      Direction direction);
