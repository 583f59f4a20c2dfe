// The sketch on the host.
#ifndef HIPTRACE_SKETCH_HOST_H
#define HIPTRACE_SKETCH_HOST_H

#include "digest_host.h"
#include "sketch.h"

// A sketch in the making. It starts as all zeros.
typedef struct {
  Sketch sketch;
  double lost[SKETCH_BUCKETS];
} PartialSketch;

// Adds `count` elements, of which the first has that index in its array. Parts may come in any order.
EXPORTED void hiptrace_sketch_add(PartialSketch *partial, FloatFormat format, const void *elements,
                                  size_t first, size_t count);
EXPORTED void hiptrace_sketch_finish(PartialSketch *partial);  // Completes `partial->sketch`.

// Writes the column `measures` of the sketch of `size` bytes, and returns its length. That is less than a
// Sketch.
EXPORTED size_t hiptrace_sketch_pack(const Sketch *sketch, FloatFormat format, size_t size, char *measures);

#endif
