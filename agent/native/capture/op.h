// The record of one op, which ops/ fills in and the rest of this layer adds digests to.
#pragma once

#include "../../device/job.h"
#include "capture/sweeps.h"
#include "code/kernels.h"

typedef enum { BEFORE, AFTER } Moment;

// Memory in pitched rows. All is in bytes, except that `height` counts rows and `depth` slices.
typedef struct {
  u64 width, height, depth, pitch, slice;
} Shape;

// The first `size` bytes of a region, read as floats. That is what a sketch covers.
typedef struct {
  FloatFormat format;
  u64 size;  // More than the region has stands for all of it.
  Use use;   // As declared. It tells which sketches nobody will need.
} Floats;

// What a framework said as a call was made.
typedef struct {
  u64 id;          // Of its row, which the recorder writes. 0 for none.
  bool selected;   // By --module.
  u64 invocation;  // Tells one call of an outermost operator from another. 0 outside any.
  bool built_in;   // Its operator is one of the framework's own.
  u64 compiled;    // In torch.compile's code, the number of the module that was compiled. Otherwise 0.
} Scope;

// A smaller operand is always digested and sketched. That costs little, and operators change some of their
// inputs, such as a running mean.
enum { SPARED_BYTES = 256 << 10 };

typedef enum { SAVING_NONE, SAVING_TRUSTED, SAVING_DEFERRED, SAVING_OMITTED } Saving;

// A region whose digest ops may take over, or do without. See trust.h.
typedef struct {
  u64 address, size;
  u64 block;  // Its serial. The block is not retained, since a free waits for a block's users.
  SweptPart part;
  struct Workspace *workspace;
  u64 lane;
  Floats floats;  // Of its sketch.
  Saving saving;  // The most that an op has taken. Any but SAVING_NONE is owed a sweep.
  unsigned uses;  // How many ops were spared, however often each had the pointer.
  u64 last_use;   // The number of the latest.
  int users;      // The table, operands and sweeps.
  bool known;
  Digest digest;
} Trust;

// A digest that is queued with an op's, of a region that need not be its operand.
typedef struct {
  Trust *trust;
  Block *block;
  u64 address, size;
  Floats floats;
  Moment moment;
  unsigned slot;
  bool known;
  Digest found;
} Sweep;

// A region that an op can reach. Each array of two is indexed by Moment.
typedef struct {
  Role role;
  Block *block;            // NULL for ordinary host memory.
  Allocation *allocation;  // Its tensor, or else its block.
  u64 address, size;
  size_t path, path_size;    // Within the op's `paths`.
  int parent;                // The operand that held the pointer to it. -1 for none.
  int depth;                 // How many parents it has.
  int64_t held_at;           // The pointer's offset in its parent, or in the arguments. -1 for none.
  u64 view;                  // The id of its row in the table of views. 0 for none.
  Floats floats;             // FLOAT_NONE unless it is known to hold floats.
  bool wanted[2], known[2];  // Whether a digest is to be made, and has been.
  bool sketched[2];          // Whether its slot has its sketch too.
  bool written_outside;      // Something other than an op changed it. `outside` is its digest before that.
  bool read_by_host;         // The host reads it once the call has returned, whichever moment is wanted.
  bool written_late;         // An asynchronous copy fills it, so it can be read only after a wait.
  Shape shape;               // Of ordinary host memory, which is stored without its padding.
  unsigned slot[2];          // Where the device will put a queued digest. 0 for nowhere.
  Digest digest[2], outside;
  Saving saving;
  Trust *trust;         // That spares it, or else that its last digest begins. NULL for neither.
  Digest *chunks;       // Under `record --against`, the digest of each chunk as last captured. Else NULL.
  struct Watch *watch;  // In a pool. Else NULL.
  bool replaced;        // The recorder has written to it since.
} Operand;

// What bounds.c keeps about an operand in a pool.
typedef struct Watch {
  Cells cells;
  bool surveys;             // Its launch watches all other cells too.
  bool verified;            // They were measured after the op.
  Digest lead[2], head[2];  // Of its first cell, the bytes before the pointer and those from it on.
  Operand shadow;
  // Where its BEFORE digest is to come from, now that its end has moved.
  enum { REDO_NOT, REDO_FROM_SHADOW, REDO_FROM_CELLS } redo;
  Digest chunks_before[];  // For the second.
} Watch;

enum { DIGEST_FEW, DIGEST_MANY, DIGEST_STORED, FETCH_PARTS, OWN_KERNELS };

// What the agent owns in one context. workspace.c makes each part when it is first needed.
typedef struct Workspace {
  struct Workspace *next;
  Runtime *runtime;
  u64 context, stream;
  int device;
  u64 module;
  u64 kernels[OWN_KERNELS];
  unsigned resident_blocks;  // Of the digest kernel, that the device runs at once.
  u64 asked_in;              // The generation in which the recorder was asked for them.
  bool loading;
  void *scratch;         // A word of device memory, for trying the stream.
  bool stream_was_late;  // The last time that it was tried.
  char *staging;         // Pinned memory, through which bytes come to the host.
  int stagings_made;
  Block *shadow;     // Device memory for shadows.c. Its size is 0 if there was none to be had.
  Digest *results;   // Pinned memory: QUEUED_SLOTS, then CHUNK_SLOTS.
  Sketch *sketches;  // Pinned memory, for the first SKETCH_SLOTS of those.
  RunningSum *sums;
  RunningSketch *running_sketches;
  Buffer free_slots, free_sketch_slots;  // Of the queued ones, as is the next.
  unsigned short *slot_users;
} Workspace;

typedef struct Op {
  OpKind kind;
  Edge edge;
  Runtime *runtime;  // NULL for a call to MPI.
  const Kernel *kernel;
  u64 generation;                                         // Of the session that it belongs to.
  u64 epoch;                                              // See sightings.c.
  u64 number, launch, occurrence, site, start, duration;  // As in its row.
  u64 invocation;                                         // Likewise. 0 for none.
  Scope scope;
  const Buffer *kept_views;  // Of the captured node that it is. Only until its operands are found.
  u64 shadows_size;          // Of those that its operands have.
  u64 stream, context;
  u64 lane;        // Ops of one lane run in turn. It is a stream, or a branch of the graphs in one.
  u64 threads;     // Of a launch, in all.
  u64 event;       // That a sync records or waits for, or 0.
  u64 stop_event;  // One that the call itself records once the op is done, or 0.
  int device, status;
  unsigned gaps;
  Buffer args, detail, marker, operands, paths, sweeps;
  Buffer regions;  // Of JobRegion, while its digests are being queued.
  enum {
    UNOBSERVED,
    WAITED,  // The host waits for it, and takes snapshots.
    QUEUED   // The device makes digests in the op's stream.
  } observation;
  bool blocking;         // Its call returns only when it is done.
  bool is_plain_launch;  // A call that only queues one kernel.
  bool has_args, has_turn;
  bool waits_for_pool;   // It would be queued, but for an operand in a pool.
  bool stream_is_idle;   // We have seen that, and have queued nothing since.
  bool lost_chunks;      // Bytes that were on their way to the host did not come.
  Workspace *workspace;  // NULL until it is needed.
  struct Op *next;       // While it is held.
  // For a node of a graph that has yet to be launched: the regions that its next digest node will read.
  // Nothing is queued in the stream for it.
  Buffer *gathered;
} Op;

Op *op_allocate(void);  // All zeros, but for the room in its buffers.
void op_free(Op *op);   // Needs the lock.
void op_drop_chunks(Operand *operand);
bool any_op_exists(void);
void op_add_detail(Op *op, const char *key, u64 value);

// Whether the program may have waited for the GPU by the time that the call returns.
static inline bool op_synchronises(const Op *op) {
  return op->kind == OP_SYNC || op->blocking || op->edge == EDGE_HOST_ACCESS;
}

static inline bool op_is_host_wait(const Op *op) {
  return op->edge == EDGE_DEVICE_WAIT || op->edge == EDGE_STREAM_WAIT || op->edge == EDGE_EVENT_WAIT;
}

// The last moment at which the operand is captured. A source is only read, so BEFORE holds afterwards too.
static inline Moment last_moment_of(const Operand *operand) {
  return operand->role == ROLE_SOURCE ? BEFORE : AFTER;
}

// What the operand's sketch covers: whole elements within it. All zeros if there are none.
static inline Floats floats_of(const Operand *operand) {
  FloatFormat format = operand->floats.format;
  u64 size = least(operand->floats.size, operand->size) & -(u64)float_bytes(format);
  return format && size ? (Floats){format, size, operand->floats.use} : (Floats){0};
}

static inline bool same_floats(Floats a, Floats b) { return a.format == b.format && a.size == b.size; }

// For these two, the block must have such an address.
static inline u64 device_address_of(const Operand *operand) {
  return operand->block->base.facts.device_address + (operand->address - operand->block->base.facts.address);
}

static inline const char *host_address_of(const Operand *operand) {
  return (const char *)operand->block->base.facts.host_address +
         (operand->address - operand->block->base.facts.address);
}
