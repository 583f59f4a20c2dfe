// How far apart two arrays of floats are, in one pass over them. compare/values/scalars.py says what the
// numbers mean. Only the comparator links it.
#ifndef HIPTRACE_DISTANCE_H
#define HIPTRACE_DISTANCE_H

#include <stdint.h>

#include "sketch_host.h"

enum { FLOOR_PERIOD = 4 };

typedef struct {
  double floors[FLOOR_PERIOD];  // They repeat along the arrays. A smaller value counts as this large.
  double atol, rtol;
  double subnormal;    // Two values below this must be equal.
  double mask, scale;  // In `unmasked`, an equal value above the first counts as the second.
  double factor;       // The sums are of the values times this, which keeps their squares in range.
  Word ulp;            // If not 0, values agree within so many steps too.
  Word scaled;         // Whether `rtol` applies to the error against the floor, and `atol` not at all.
  Word format;
} DistanceLimit;

// Pairs with a NaN or an Inf count only in `error`, `worst` and `beyond`.
typedef struct {
  double error, widest, relative;  // The largest |a - b|: against the floor, as it is, and against the size.
  double apart, total, unmasked, along;  // The sums of (a - b)², the size², that without masks, and (a - b)a.
  double largest;                        // Size, without masks.
  Word worst;                            // The first index with that error.
  Word ulps;                             // The most steps apart.
  Word special;                          // Whether any pair has a NaN, an Inf, or a difference that is one.
  Word different, exceeding;             // How many pairs differ in any bit, and lie beyond the limit.
} Distance;

// Sets a byte of `beyond` to 0 or 1 for each element.
EXPORTED void hiptrace_distance(const DistanceLimit *limit, const char *a, const char *b, size_t count,
                                unsigned char *beyond, Distance *distance);

// The same for `rows` pairs of arrays that lie end to end, each with a limit of its own.
EXPORTED void hiptrace_distances(const DistanceLimit *limits, const char *a, const char *b, size_t rows,
                                 size_t count, unsigned char *beyond, Distance *distances);

// One op's elements in both runs. `compared_b` stands for `b` where that is compared with `a`.
typedef struct {
  const char *old_a, *a, *old_b, *b, *compared_b;
} Versions;

typedef struct {
  Word written, only_a, only_b;  // The last two count the hits that B, or A, left unchanged.
} Changes;

// For each of `count` elements, sets its byte in `written` to 1 if either run changed it. Then sets that in
// `hit` to whether it is written and differs between the runs. Both hold only 0 or 1.
EXPORTED void hiptrace_changes(const Versions *versions, size_t count, size_t size, unsigned char *written,
                               unsigned char *hit, Changes *changes);

// Copies those of `count` elements whose byte in `chosen` is not 0, and returns how many there are.
// `picked` needs room for all.
EXPORTED size_t hiptrace_pick(const char *elements, const unsigned char *chosen, size_t count, size_t size,
                              char *picked);

#endif
