// What the agent owns on one device: pinned memory, a stream and the digest kernel. Each is made when
// first needed. None of these is called with the lock unless it says so.
#pragma once

#include "../../device/job.h"
#include "ops/ops.h"
#include "runtime/hooks.h"

enum { STAGING_BYTES = 4 << 20, QUEUED_SLOTS = 1 << 16, CHUNK_SLOTS = 1 << 16 };

struct Workspace {
  Workspace *next;
  Runtime *runtime;
  u64 context, stream, kernels[2];
  u64 asked_in;  // The generation in which the recorder was asked for the kernel.
  bool loading;
  char *staging;
  int stagings_made;
  Digest *results;  // Queued slots, then chunk slots.
  RunningSum *sums;
  Buffer free_slots;
  unsigned short *slot_users;
};

char *workspace_staging(Op *op);
void workspace_abandon_staging(Op *op);  // When a copy into it may still be running.
u64 workspace_stream(Op *op);
bool workspace_can_digest(Op *op);
bool workspace_can_read(const Op *op, const Operand *operand);
u64 device_address_of(const Operand *operand);
const char *host_address_of(const Operand *operand);

// Queues the digests of the regions in the op's stream. Returns how many regions were queued.
size_t workspace_digest(const Op *op, const JobRegion *regions, size_t count, bool by_chunk);
void workspaces_forget(void);  // Needs the lock.
