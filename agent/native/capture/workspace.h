// Makes and uses the agent's own things on the GPU: pinned memory, a stream and the digest kernel. Not with
// the lock, unless it says so.
#pragma once

#include "capture/op.h"

enum { STAGING_BYTES = 4 << 20 };
enum { QUEUED_SLOTS = 1 << 16 };  // Each takes the digest of a queued operand. Slot 0 stands for none.
enum { SKETCH_SLOTS = 1 << 14 };  // The first so many of them take a sketch too.
enum { CHUNK_SLOTS = 1 << 16 };   // Each takes the digest of one chunk, for a snapshot.

// Fills it as job.h asks. Whoever frees a slot has just read it, and is mostly not the program's thread.
static inline void workspace_free_slot(Workspace *workspace, unsigned slot) {
  workspace->results[slot] = (Digest){0, 0};
  if (slot < SKETCH_SLOTS) memset(&workspace->sketches[slot], 0xff, sizeof(Sketch));
  *APPEND(*(slot < SKETCH_SLOTS ? &workspace->free_sketch_slots : &workspace->free_slots), unsigned) = slot;
}

static inline JobHead workspace_job_head(const Workspace *workspace) {
  return (JobHead){
      workspace->results, workspace->sums, workspace->sketches, workspace->running_sketches, 0, 0};
}

char *workspace_staging(Op *op);                                // NULL if there is none to be had.
void workspace_abandon_staging(Op *op);                         // When a copy into it may still be running.
u64 workspace_stream(Op *op);                                   // 0 if there is none to be had.
bool workspace_can_digest(Op *op);                              // Loads the digest kernel if need be.
bool workspace_can_read(const Op *op, const Operand *operand);  // With that kernel. The lock does not matter.

// Whether a trial memset in the agent's stream ends by the deadline. The program's kernels can hold it up.
bool workspace_stream_is_moving(Op *op);

// Queues the digests of the regions in the op's stream, one for each region or else for each chunk. Returns
// how many regions were queued. An op with `gathered` only adds them to that.
size_t workspace_digest(const Op *op, const JobRegion *regions, size_t count, bool by_chunk);

// The lock does not matter to these two. The second is only for a thread of the agent's own.
bool workspace_is_current(const Workspace *workspace);
void workspace_make_current(const Workspace *workspace);

void workspaces_forget(void);  // Needs the lock.
