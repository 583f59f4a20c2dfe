// The sketch of an array of floats: a few numbers from which its distance to another array follows. It is
// part of the file format (docs/format.md). This header is compiled for the host, for AMD and for NVIDIA, so
// it includes nothing, and must come after digest.h.
#ifndef HIPTRACE_SKETCH_H
#define HIPTRACE_SKETCH_H

// In the order of FORMATS in sketch.py.
typedef enum {
  FLOAT_NONE,
  FLOAT_64,
  FLOAT_32,
  FLOAT_16,
  FLOAT_BF16,
  FLOAT_E4M3FN,
  FLOAT_E4M3FNUZ,
  FLOAT_E5M2,
  FLOAT_E5M2FNUZ,
} FloatFormat;

// An element goes to the bucket `index % SKETCH_PERIOD % SKETCH_BUCKETS`. The period is a prime, so that a
// wrong column of a matrix spreads over all buckets. With a power of two it would fill one, and often cancel
// there.
enum { SKETCH_BUCKETS = 64, SKETCH_PERIOD = 251, SIGN_GROUP = 32 };

// Elements that are not finite are counted, and stay out of the rest.
typedef struct {
  double sums[SKETCH_BUCKETS], squares, largest;
  Word nans, positive_infinities, negative_infinities;
} Sketch;

DIGEST_INLINE unsigned float_bytes(FloatFormat format) {
  return format == FLOAT_64 ? 8 : format == FLOAT_32 ? 4 : format <= FLOAT_BF16 ? 2 : 1;
}

// The signs of the SIGN_GROUP elements among which `index` lies. They repeat after 2^32 elements.
DIGEST_INLINE unsigned sketch_signs(unsigned index) {
  unsigned x = (index | (SIGN_GROUP - 1)) * 0x9e3779b1u;
  x = (x ^ x >> 15) * 0x85ebca77u;
  return x ^ x >> 16;
}

// Which bit of those is the element's. One shift lines up the signs of two neighbouring 16-bit floats.
DIGEST_INLINE unsigned sketch_sign_bit(unsigned index) {
  return 15 - index % SIGN_GROUP / 2 + index % 2 * 16;
}

DIGEST_INLINE float float_from_bits(unsigned bits) {
  float value;
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

DIGEST_INLINE double double_from_bits(Word bits) {
  double value;
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

DIGEST_INLINE Word bits_of_double(double value) {
  Word bits;
  __builtin_memcpy(&bits, &value, sizeof bits);
  return bits;
}

// For float16 and the float8 kinds.
DIGEST_INLINE float narrow_float_value(FloatFormat format, unsigned bits) {
  int is_e4m3 = format == FLOAT_E4M3FN || format == FLOAT_E4M3FNUZ;
  int is_fnuz = format == FLOAT_E4M3FNUZ || format == FLOAT_E5M2FNUZ;
  unsigned fraction_bits = format == FLOAT_16 ? 10 : is_e4m3 ? 3 : 2, bias = (is_e4m3 ? 7 : 15) + is_fnuz;
  unsigned sign = format == FLOAT_16 ? 0x8000 : 0x80, magnitude = bits & (sign - 1);
  unsigned exponent = magnitude >> fraction_bits, fraction = magnitude & ((1u << fraction_bits) - 1);
  unsigned significand = exponent ? fraction | 1u << fraction_bits : fraction;
  unsigned scale = ((exponent ? exponent : 1) + 127 - bias - fraction_bits) << 23;
  if (!is_e4m3 && !is_fnuz && exponent == 31) scale = fraction ? 0x7fc00000 : 0x7f800000;
  if (is_fnuz ? bits == sign : is_e4m3 && magnitude == sign - 1) scale = 0x7fc00000;
  return (float)(int)significand * float_from_bits(bits & sign ? scale | 0x80000000u : scale);
}

DIGEST_INLINE double float_value(FloatFormat format, Word bits) {
  if (format == FLOAT_64) return double_from_bits(bits);
  if (format == FLOAT_32) return float_from_bits((unsigned)bits);
  if (format == FLOAT_BF16) return float_from_bits((unsigned)bits << 16);
  return narrow_float_value(format, (unsigned)bits);
}

// What rounding took from `a + b`, exactly (Knuth's TwoSum). Sums of float64 keep it: they have no wider type
// to be made in, and their own rounding would otherwise hide differences of a few ULPs.
DIGEST_INLINE double lost_in_sum(double a, double b) {
  double sum = a + b, from_b = sum - a;
  return (a - (sum - from_b)) + (b - from_b);
}

#endif
