// The argument of the digest kernel: the regions to digest, and where the digests go.
#ifndef HIPTRACE_JOB_H
#define HIPTRACE_JOB_H

#include "digest.h"

// The regions are passed by value, and a launch takes longer the larger its arguments are. So there is a
// kernel for few regions and one for many. That many still fit into CUDA's 4 KiB of arguments.
enum { DIGEST_THREADS = 256, FEW_REGIONS = 8, MANY_REGIONS = 168 };

typedef struct {
  Word address, size;
  unsigned first_block;  // In the grid. One thread block digests one chunk.
  unsigned slot;         // Of its result, or of its first chunk's.
} JobRegion;

// Where the thread blocks of one region add up their shares.
typedef struct {
  Word low, high, blocks_done, unused;
} RunningSum;

typedef struct {
  Digest *results;   // In pinned memory. The host zeroes a slot, and waits until neither lane is zero.
  RunningSum *sums;  // In device memory, zero between uses. NULL asks for each chunk's digest instead.
  Word region_count;
} JobHead;

#endif
