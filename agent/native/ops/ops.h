// An op, from the moment its call is entered until its rows are sent.
#pragma once

#include "memory/allocation.h"
#include "runtime/hooks.h"

typedef enum { BEFORE, AFTER } Moment;

typedef struct {
  u64 width, height, depth, pitch, slice;
} Shape;

typedef struct {
  Role role;
  Block *block;            // NULL for ordinary host memory.
  Allocation *allocation;  // Its tensor, or else its block.
  u64 address, size;
  size_t path, path_size;  // Within the op's `paths`.
  int parent, depth;       // The parent is -1 for none.
  int64_t held_at;         // -1 for none.
  bool wanted[2], known[2], written_outside;
  bool read_by_host;  // Once the call has returned, whichever moment is wanted.
  bool written_late;  // Unless we wait, that is only after the call has returned.
  Shape shape;        // How ordinary host memory is laid out, if it has padding.
  unsigned slot[2];   // Where the device will put a queued digest. 0 for nowhere.
  Digest digest[2], outside;
} Operand;

typedef struct Workspace Workspace;

typedef struct Op {
  OpKind kind;
  Runtime *runtime;
  const Kernel *kernel;
  u64 generation;  // Of the session that it belongs to.
  u64 epoch;       // See sightings.c.
  u64 number, launch, occurrence, site, start, duration;
  u64 stream, context, stop_event;
  int device, status;
  unsigned gaps;
  Buffer args, detail, marker, operands, paths;
  enum { UNOBSERVED, WAITED, QUEUED } observation;  // By snapshots.c, or by queued.c.
  bool blocking;                                    // Its call returns only when it is done.
  bool has_args, has_turn, stream_is_idle, lost_chunks;
  Workspace *workspace;
  struct Op *next;
} Op;

// NULL if nothing is to be recorded. Both ends take NULL, and neither is called with the lock.
Op *op_begin(const Call *call, OpKind kind);
void op_end(Op *op, int status);
u64 op_run(Call *call, OpKind kind);

Op *op_describe(const Call *call, OpKind kind);  // Operands only: it gets no number. Needs the lock.

void op_free(Op *op);  // Needs the lock.
void op_add_detail(Op *op, const char *key, u64 value);

bool ops_would_select(const Kernel *kernel, u64 launches_ahead);
