// The argument of the digest kernel: the regions to digest and to sketch, and where the results go.
#ifndef HIPTRACE_JOB_H
#define HIPTRACE_JOB_H

#include "digest.h"
#include "sketch.h"

// The regions are passed by value, and a launch takes longer the larger its arguments are. So there is a
// kernel for few regions and one for many. That many still fit into CUDA's 4 KiB of arguments.
enum { DIGEST_THREADS = 256, FEW_REGIONS = 8, MANY_REGIONS = 126 };

typedef struct {
  Word address, size;
  Word floats_size : 56;  // How many bytes, from the first, the sketch covers. They are whole elements.
  Word format : 8;        // FLOAT_NONE for no sketch.
  unsigned first_block;   // In the grid.
  unsigned slot;          // Of its digest and its sketch, or of its first chunk's digest.
} JobRegion;

// Where the thread blocks of one region add up their shares.
typedef struct {
  Word low, high, blocks_done, unused;
} RunningSum;

typedef struct __attribute__((aligned(32))) {
  double lost[SKETCH_BUCKETS];
  Sketch sketch;
} RunningSketch;

// Results go to pinned memory at system scope, word by word in any order. So the host fills a slot
// beforehand, with zeros for a digest and with ones for a sketch, and waits until every word has changed.
typedef struct {
  Digest *results;
  RunningSum *sums;  // In device memory, zero between uses. NULL asks for each chunk's digest instead.
  Sketch *sketches;
  RunningSketch *running_sketches;  // In device memory, zero between uses.
  unsigned region_count;
  unsigned span;  // The bytes that a thread block reads, in whole SPAN_UNITs. A chunk, if `sums` is NULL.
} JobHead;

// The arguments of a graph's node are fixed, so a digest node reads its job from device memory, in parts. Its
// grid is fixed too, and takes the blocks in turn.
enum { PART_REGIONS = 16 };

typedef struct {
  Word place;  // Of this part on the device. In pinned memory, it becomes 0 once the part has been fetched.
  Word next;   // The place of the next part, or 0.
  unsigned region_count, span;
  unsigned stop_block, job_blocks;  // How many blocks the job has up to the end of this part, and in all.
  JobRegion regions[PART_REGIONS];
} JobPart;

typedef struct {
  JobHead head;  // With neither count nor span.
  Word first_part, grid;
} StoredJob;

// The argument of the kernel that puts parts in their places, one for each thread block.
enum { RING_PARTS = 1 << 13, PART_WORDS = sizeof(JobPart) / sizeof(Word) };

typedef struct {
  JobPart *ring;  // In pinned memory.
  Word first;
} PartFetch;

enum { SPAN_UNIT = 4 << 10, LEAST_SPAN = 16 << 10, MOST_SPAN = 512 << 10 };
enum { BLOCKS_PER_MULTIPROCESSOR = 4 };  // So many are resident at once.

DIGEST_INLINE Word block_count(Word size, unsigned span) {
  return size ? (unsigned)((size - 1) / SPAN_UNIT) / (span / SPAN_UNIT) + 1 : 1;
}

// A block reads nothing while it adds up its shares, which takes microseconds. So a job gets as few waves of
// resident blocks as it can, and fills them evenly. A small one ends soonest if it is spread widely.
DIGEST_INLINE unsigned span_for(Word job_bytes, Word regions, unsigned resident) {
  Word room = regions < resident / 2 ? resident - regions : resident / 2;  // Each region rounds up.
  Word waves = job_bytes / room / MOST_SPAN + 1;
  Word span = job_bytes / (room * waves) / SPAN_UNIT * SPAN_UNIT + SPAN_UNIT;
  Word least = 2 * span > LEAST_SPAN ? 2 * LEAST_SPAN : LEAST_SPAN;
  return span < least ? least : span;
}

#endif
