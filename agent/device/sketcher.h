// One thread's share of a sketch. The thread reads every SKETCH_PERIOD-th vector of 16 bytes, so each lane of
// its vectors always belongs to the same bucket, and is summed in a register.
#ifndef HIPTRACE_SKETCHER_H
#define HIPTRACE_SKETCHER_H

#include "portable.h"

// A block's three counts of non-finite elements share a word, with this many bits for each.
enum { COUNT_BITS = 21 };
static_assert(MOST_SPAN < 1 << COUNT_BITS, "a count could overflow");

struct WideSum {
  double sum, lost;
  DEVICE_INLINE void operator+=(WideSum term) {
    lost += lost_in_sum(sum, term.sum) + term.lost;
    sum += term.sum;
  }
};

// Floats are summed at this scale, at which bfloat16 neither overflows nor loses its smallest values.
constexpr float kFloatScale = 1.0f / 65536;
DIGEST_INLINE WideSum widened(float sum) { return {(double)sum / kFloatScale, 0}; }
DIGEST_INLINE WideSum widened(double sum) { return {sum, 0}; }
DIGEST_INLINE WideSum widened(WideSum sum) { return sum; }

// `Sum` is much more precise than the elements, and `Real` can hold any of them.
template <unsigned kBytes, class SumType, class Real>
struct Lanes {
  using Sum = SumType;
  static constexpr unsigned kLanes = 16 / kBytes, kBits = 8 * kBytes;
  static constexpr Word kOnes = ~0ULL / (~0ULL >> (64 - kBits)), kSigns = kOnes << (kBits - 1);
  static constexpr unsigned kBatch = kBytes == 1 ? 2 : 4;  // Vectors that are loaded at once.
  Sum sums[kLanes] = {};
  Real squares = 0, largest = 0;

  DEVICE_INLINE float unit() const { return 1; }  // Of the values that are added.

  DEVICE_INLINE void add_lane(unsigned lane, Real value) {
    squares += value * value;
    if constexpr (kBytes == 8) {
      largest = __builtin_fabs(value) > largest ? __builtin_fabs(value) : largest;
      sums[lane].lost += lost_in_sum(sums[lane].sum, value);
      sums[lane].sum += value;
    } else {
      largest = __builtin_fmaxf(largest, __builtin_fabsf(value));
      sums[lane] = kBytes == 4 ? sums[lane] + value : __builtin_fmaf(value, kFloatScale, sums[lane]);
    }
  }
};

// Each format finds the special elements of a word all at once, and marks them in their sign bits. Adding the
// exponent's lowest bit to a magnitude carries into the sign bit only for Inf and NaN.
template <class Base, unsigned kFractionBits>
struct Ieee : Base {
  static constexpr Word kCarry = Base::kOnes << kFractionBits, kSigns = Base::kSigns;
  // Huge values overflow the squares too, which only costs time.
  DEVICE_INLINE bool is_spoilt() const { return !(this->squares < __builtin_inff()); }
  DEVICE_INLINE Word non_finite(Word word) const { return ((word & ~kSigns) + kCarry) & kSigns; }
  DEVICE_INLINE Word nans(Word word) const { return ((word & ~kSigns) + (kCarry - Base::kOnes)) & kSigns; }
};

DIGEST_INLINE unsigned part_of(WordPair vector, unsigned part) { return vector[part / 2] >> part % 2 * 32; }

// In each `add_finite`, `signs` are those of a group that starts with this vector.
struct Float64 : Ieee<Lanes<8, WideSum, double>, 52> {
  DEVICE_INLINE void add_finite(WordPair vector, unsigned signs) {
#pragma unroll
    for (unsigned lane = 0; lane < kLanes; lane++)
      add_lane(lane, double_from_bits(vector[lane] ^ (Word)(signs >> sketch_sign_bit(lane)) << 63));
  }
};

struct Float32 : Ieee<Lanes<4, double, float>, 23> {
  DEVICE_INLINE void add_finite(WordPair vector, unsigned signs) {
#pragma unroll
    for (unsigned lane = 0; lane < kLanes; lane++)
      add_lane(lane, float_from_bits(part_of(vector, lane) ^ signs >> sketch_sign_bit(lane) << 31));
  }
};

DIGEST_INLINE unsigned with_signs(unsigned pair, unsigned signs, unsigned pair_index) {
  return pair ^ (signs << pair_index & 0x80008000u);
}

DIGEST_INLINE float float16_value(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }

struct Float16 : Ieee<Lanes<2, float, float>, 10> {
  DEVICE_INLINE void add_finite(WordPair vector, unsigned signs) {
#pragma unroll
    for (unsigned i = 0; i < kLanes / 2; i++) {
      unsigned pair = with_signs(part_of(vector, i), signs, i);
      add_lane(2 * i, float16_value(pair));
      add_lane(2 * i + 1, float16_value(pair >> 16));
    }
  }
};

struct BFloat16 : Ieee<Lanes<2, float, float>, 7> {
  DEVICE_INLINE void add_finite(WordPair vector, unsigned signs) {
#pragma unroll
    for (unsigned i = 0; i < kLanes / 2; i++) {
      unsigned pair = with_signs(part_of(vector, i), signs, i);
      add_lane(2 * i, float_from_bits(pair << 16));
      add_lane(2 * i + 1, float_from_bits(pair & 0xffff0000u));
    }
  }
};

// Two neighbouring float8 elements, each as 16 bits: its sign on top, and its magnitude times `widening`.
DIGEST_INLINE unsigned widened_pair(WordPair vector, unsigned signs, unsigned pair_index, unsigned widening) {
  unsigned bytes = doubled_bytes(part_of(vector, pair_index / 2), pair_index % 2);
  return (bytes & 0x007f007fu) * widening + (with_signs(bytes, signs, pair_index) & 0x80008000u);
}

// e5m2 is the top of a float16. e4m3fn is read as a float16 that is 256 times too small, until the end.
struct Float8 : Lanes<1, float, float> {
  bool is_e5m2;
  DEVICE_INLINE explicit Float8(FloatFormat format) : is_e5m2(format == FLOAT_E5M2) {}
  DEVICE_INLINE float unit() const { return is_e5m2 ? 1 : 256; }

  DEVICE_INLINE bool is_spoilt() const {
    return is_e5m2 ? !(squares < __builtin_inff()) : largest * 256 > 448;
  }
  DEVICE_INLINE Word non_finite(Word word) const {
    return ((word & ~kSigns) + (is_e5m2 ? 4 : 1) * kOnes) & kSigns;
  }
  DEVICE_INLINE Word nans(Word word) const { return ((word & ~kSigns) + (is_e5m2 ? 3 : 1) * kOnes) & kSigns; }

  DEVICE_INLINE void add_finite(WordPair vector, unsigned signs) {
#pragma unroll
    for (unsigned i = 0; i < kLanes / 2; i++) {
      unsigned pair = widened_pair(vector, signs, i, is_e5m2 ? 256 : 128);
      add_lane(2 * i, float16_value(pair));
      add_lane(2 * i + 1, float16_value(pair >> 16));
    }
  }
};

// These have their one NaN in the place of -0. They are read as bfloat16, since e5m2fnuz is too large for
// float16.
struct Float8Fnuz : Lanes<1, float, float> {
  bool is_e5m2, has_nan = false;
  DEVICE_INLINE explicit Float8Fnuz(FloatFormat format) : is_e5m2(format == FLOAT_E5M2FNUZ) {}

  DEVICE_INLINE bool is_spoilt() const { return has_nan; }
  DEVICE_INLINE Word non_finite(Word word) const { return word & ~((word & ~kSigns) + ~kSigns) & kSigns; }
  DEVICE_INLINE Word nans(Word word) const { return non_finite(word); }

  DEVICE_INLINE void add_finite(WordPair vector, unsigned signs) {
    has_nan |= (non_finite(vector.x) | non_finite(vector.y)) != 0;
    float rebias = is_e5m2 ? 0x1p111f : 0x1p119f;
#pragma unroll
    for (unsigned i = 0; i < kLanes / 2; i++) {
      unsigned pair = widened_pair(vector, signs, i, is_e5m2 ? 32 : 16);
      add_lane(2 * i, float_from_bits(pair << 16) * rebias);
      add_lane(2 * i + 1, float_from_bits(pair & 0xffff0000u) * rebias);
    }
  }
};

template <class Format>
struct Sketcher : Format {
  using Format::Format;

  // Counts them, and gives zeros in their place.
  DEVICE_INLINE Word without_non_finite(Word word, Word &counts) {
    Word marked = this->non_finite(word), nans = this->nans(word), infinities = marked & ~nans;
    counts += __builtin_popcountll(nans) | (Word)__builtin_popcountll(infinities & ~word) << COUNT_BITS |
              (Word)__builtin_popcountll(infinities & word) << 2 * COUNT_BITS;
    return word & ~(marked | (marked - (marked >> (Format::kBits - 1))));
  }

  // In these, `index` counts the vectors of the region.
  DEVICE_INLINE void add_unchecked(WordPair vector, unsigned index) {
    unsigned first = index * Format::kLanes;
    this->add_finite(vector, sketch_signs(first) << first % SIGN_GROUP / 2);
  }

  DEVICE_INLINE void add(WordPair vector, unsigned index, Word &counts) {
    if (this->non_finite(vector.x) | this->non_finite(vector.y))
      vector = {without_non_finite(vector.x, counts), without_non_finite(vector.y, counts)};
    add_unchecked(vector, index);
  }
};

#endif
