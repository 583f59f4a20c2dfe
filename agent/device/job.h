// The argument of the digest kernel: the regions to digest, and where the digests go.
#ifndef HIPTRACE_JOB_H
#define HIPTRACE_JOB_H

#include "digest.h"

// Arguments cost time by their size, so there is a kernel for few regions and one for many.
enum { DIGEST_THREADS = 256, FEW_REGIONS = 8, MANY_REGIONS = 168 };

typedef struct {
  Word address, size;
  unsigned first_block;  // One block digests one chunk.
  unsigned slot;
} JobRegion;

typedef struct {
  Word low, high, blocks_done, unused;
} RunningSum;

typedef struct {
  Digest *results;   // In pinned memory. The host zeroes a slot, and knows it done once neither lane is.
  RunningSum *sums;  // In device memory, zero between uses. NULL asks for each chunk's digest instead.
  Word region_count;
} JobHead;

#endif
