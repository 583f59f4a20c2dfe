// What the agent owns on one device: pinned memory, a stream and the digest kernel. Each is made when
// first needed. None of these is called with the lock unless it says so.
#pragma once

#include "capture/op.h"

enum { STAGING_BYTES = 4 << 20, QUEUED_SLOTS = 1 << 16, CHUNK_SLOTS = 1 << 16 };

char *workspace_staging(Op *op);
void workspace_abandon_staging(Op *op);  // When a copy into it may still be running.
u64 workspace_stream(Op *op);
bool workspace_can_digest(Op *op);
bool workspace_can_read(const Op *op, const Operand *operand);

// Queues the digests of the regions in the op's stream. Returns how many regions were queued.
size_t workspace_digest(const Op *op, const JobRegion *regions, size_t count, bool by_chunk);
void workspaces_forget(void);  // Needs the lock.
