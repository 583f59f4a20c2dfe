// What the digest nodes of one graph are to read at its next launch. Each node has a place in device memory.
// Its job gets there through a ring of pinned memory, by a kernel that is queued just before the launch.
// Not with the lock, unless it says so.
#pragma once

#include "capture/op.h"

enum { MAX_JOBS = RING_PARTS / 2 };

typedef struct Jobs Jobs;

Jobs *jobs_create(Workspace *workspace);  // NULL if the runtime has no room for them.
void jobs_release(Jobs *jobs);            // Needs the lock. A launch may still be reading them.

// Jobs are numbered from 0. This gives the argument for that one's node, or false.
bool jobs_describe(Jobs *jobs, unsigned number, StoredJob *argument);

// For each launch: begin with that many empty jobs, add regions to them, send them, launch, and end.
bool jobs_begin(Jobs *jobs, unsigned count);  // False if earlier launches have filled the ring, and are late.
Buffer *jobs_regions(Jobs *jobs, unsigned number);
bool jobs_send(Jobs *jobs, u64 stream);
void jobs_end(Jobs *jobs, u64 stream);
