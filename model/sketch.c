#include <string.h>

#include "sketch_host.h"

// This runs on the traced program's threads. They may trap on NaN, flush small numbers or round another way,
// and must not find their exception flags changed.
typedef struct {
  Word control, status;
} FloatState;

#ifdef __x86_64__
static const FloatState default_state = {0x1f80, 0};

static FloatState swap_float_state(FloatState state) {
  unsigned old, control = state.control;
  __asm__ volatile("stmxcsr %0; ldmxcsr %1" : "=m"(old) : "m"(control) : "memory");
  return (FloatState){old, 0};
}
#elif defined __aarch64__
static const FloatState default_state = {0, 0};

static FloatState swap_float_state(FloatState state) {
  FloatState old;
  __asm__ volatile("mrs %0, fpcr; mrs %1, fpsr" : "=r"(old.control), "=r"(old.status) : : "memory");
  __asm__ volatile("msr fpcr, %0; msr fpsr, %1" : : "r"(state.control), "r"(state.status) : "memory");
  return old;
}
#else
#error "hiptrace runs on x86-64 and AArch64"
#endif

// Each array has a place for every element of a group, so that the loops over one become vector code.
typedef struct {
  double sums[SKETCH_PERIOD + SIGN_GROUP], lost[SKETCH_PERIOD + SIGN_GROUP];  // By the index's remainder.
  double squares[SIGN_GROUP], largest[SIGN_GROUP];
} Lanes;

DIGEST_INLINE double load(FloatFormat format, const char *group, unsigned lane) {
  Word wide;
  unsigned word;
  unsigned short half;
  switch (float_bytes(format)) {
    case 8: return memcpy(&wide, group + 8 * lane, 8), float_value(format, wide);
    case 4: return memcpy(&word, group + 4 * lane, 4), float_value(format, word);
    case 2: return memcpy(&half, group + 2 * lane, 2), float_value(format, half);
    default: return float_value(format, (unsigned char)group[lane]);
  }
}

DIGEST_INLINE void take_out_non_finite(Sketch *sketch, double *values) {
  Word any = 0;  // Only an exponent of all ones carries into the top bit.
  for (unsigned i = 0; i < SIGN_GROUP; i++) any |= (bits_of_double(values[i]) & ~0ULL >> 1) + (1ULL << 52);
  for (unsigned i = 0; any >> 63 && i < SIGN_GROUP; i++) {
    if (__builtin_isfinite(values[i])) continue;
    sketch->nans += values[i] != values[i];
    sketch->positive_infinities += values[i] > 0;
    sketch->negative_infinities += values[i] < 0;
    values[i] = 0;
  }
}

DIGEST_INLINE void add_group(Sketch *sketch, Lanes *lanes, FloatFormat format, const char *group,
                             size_t first) {
  double values[SIGN_GROUP];
  for (unsigned i = 0; i < SIGN_GROUP; i++) values[i] = load(format, group, i);
  take_out_non_finite(sketch, values);
  Word signs = sketch_signs(first);
  double *sums = lanes->sums + first % SKETCH_PERIOD, *lost = lanes->lost + first % SKETCH_PERIOD;
  for (size_t i = 0; i < SIGN_GROUP; i++) {
    double term = double_from_bits(bits_of_double(values[i]) ^ signs >> sketch_sign_bit(i) << 63);
    if (format == FLOAT_64) lost[i] += lost_in_sum(sums[i], term);
    sums[i] += term;
  }
  for (unsigned i = 0; i < SIGN_GROUP; i++) {
    double magnitude = __builtin_fabs(values[i]);
    lanes->squares[i] += magnitude * magnitude;
    lanes->largest[i] = magnitude > lanes->largest[i] ? magnitude : lanes->largest[i];
  }
}

DIGEST_INLINE void add_elements(Sketch *sketch, Lanes *lanes, FloatFormat format, const char *elements,
                                size_t first, size_t count) {
  size_t width = float_bytes(format);
  while (count) {
    size_t skipped = first % SIGN_GROUP, taken = count < SIGN_GROUP - skipped ? count : SIGN_GROUP - skipped;
    char padded[SIGN_GROUP * sizeof(double)];  // With zeros, which change no sketch.
    if (taken < SIGN_GROUP)
      memcpy((char *)memset(padded, 0, sizeof padded) + skipped * width, elements, taken * width);
    add_group(sketch, lanes, format, taken < SIGN_GROUP ? padded : elements, first - skipped);
    elements += taken * width, first += taken, count -= taken;
  }
}

DIGEST_INLINE void add_part(PartialSketch *partial, FloatFormat format, const char *elements, size_t first,
                            size_t count) {
  Sketch *sketch = &partial->sketch;
  Lanes lanes = {0};
  switch (format) {  // So that each format gets a loop of its own.
#define CASE(FORMAT) \
  case FORMAT: add_elements(sketch, &lanes, FORMAT, elements, first, count); break
    CASE(FLOAT_64);
    CASE(FLOAT_32);
    CASE(FLOAT_16);
    CASE(FLOAT_BF16);
    CASE(FLOAT_E4M3FN);
    CASE(FLOAT_E4M3FNUZ);
    CASE(FLOAT_E5M2);
    CASE(FLOAT_E5M2FNUZ);
    case FLOAT_NONE: return;
  }
  for (unsigned i = 0; i < SKETCH_PERIOD + SIGN_GROUP; i++) {
    unsigned bucket = i % SKETCH_PERIOD % SKETCH_BUCKETS;
    partial->lost[bucket] += lanes.lost[i] + lost_in_sum(sketch->sums[bucket], lanes.sums[i]);
    sketch->sums[bucket] += lanes.sums[i];
  }
  for (unsigned i = 0; i < SIGN_GROUP; i++) {
    sketch->squares += lanes.squares[i];
    if (lanes.largest[i] > sketch->largest) sketch->largest = lanes.largest[i];
  }
}

#ifdef __x86_64__
__attribute__((target("avx2"))) static void add_part_avx2(PartialSketch *partial, FloatFormat format,
                                                          const char *elements, size_t first, size_t count) {
  add_part(partial, format, elements, first, count);
}
#endif

// Not inlined, or its arithmetic could move past the change of state.
__attribute__((noinline)) static void add_vectorised(PartialSketch *partial, FloatFormat format,
                                                     const char *elements, size_t first, size_t count) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return add_part_avx2(partial, format, elements, first, count);
#endif
  add_part(partial, format, elements, first, count);
}

void hiptrace_sketch_add(PartialSketch *partial, FloatFormat format, const void *elements, size_t first,
                         size_t count) {
  FloatState theirs = swap_float_state(default_state);
  add_vectorised(partial, format, elements, first, count);
  swap_float_state(theirs);
}

void hiptrace_sketch_finish(PartialSketch *partial) {
  FloatState theirs = swap_float_state(default_state);
  for (unsigned i = 0; i < SKETCH_BUCKETS; i++) partial->sketch.sums[i] += partial->lost[i];
  swap_float_state(theirs);
}

// The sum as a whole number of units of 2 to that power, by integer arithmetic, which needs no change of
// state.
static long long in_units(double sum, int power) {
  Word bits = bits_of_double(sum), significand = (bits & ((1ULL << 52) - 1)) | 1ULL << 52;
  int shift = power + 1075 - (int)(bits >> 52 & 0x7ff);
  long long magnitude = shift > 54 ? 0 : ((significand >> (shift - 1)) + 1) >> 1;
  return bits >> 63 ? -magnitude : magnitude;
}

// Sketches are most of a run. So sums keep only about 8 bits more than their elements have, with one exponent
// for all. Those of float64 stay whole, and so do those that are each a single element.
size_t hiptrace_sketch_pack(const Sketch *sketch, FloatFormat format, size_t size, char *measures) {
  size_t whole = offsetof(Sketch, nans), width = format == FLOAT_32 ? 4 : 3;
  if (format == FLOAT_64 || size / float_bytes(format) <= SKETCH_BUCKETS)
    return memcpy(measures, sketch, whole), whole;
  int highest = 512;  // Of the biased exponents. No sum of these formats but 0 has a lower one.
  for (unsigned i = 0; i < SKETCH_BUCKETS; i++) {
    int exponent = bits_of_double(sketch->sums[i]) >> 52 & 0x7ff;
    if (exponent > highest) highest = exponent;
  }
  short power = highest - 1022 - (8 * width - 1);
  long long most = (1LL << (8 * width - 1)) - 1;
  for (unsigned i = 0; i < SKETCH_BUCKETS; i++) {
    long long units = in_units(sketch->sums[i], power);
    if (units > most) units = most;
    memcpy(measures + i * width, &units, width);
  }
  memcpy(measures + SKETCH_BUCKETS * width, &sketch->squares, sizeof(double));
  float largest;
  FloatState theirs = swap_float_state(default_state);
  *(volatile float *)&largest = (float)sketch->largest;  // It is an element, so this is exact.
  swap_float_state(theirs);
  memcpy(measures + SKETCH_BUCKETS * width + 8, &largest, sizeof largest);
  memcpy(measures + SKETCH_BUCKETS * width + 12, &power, sizeof power);
  return SKETCH_BUCKETS * width + 12 + sizeof power;
}
