// Measures one tile. distance.c includes this once for each type that arithmetic is done in, and defines
// Real, the signed and unsigned integers Bits and Steps of its width, REAL_MAX, and NAMED.
//
// No loop has a branch, so that each becomes vector code. For the same reason, the largest of some
// magnitudes is found by their bits, which have the same order.

DIGEST_INLINE Bits NAMED(bits)(Real value) {
  Bits bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

DIGEST_INLINE Real NAMED(real)(Bits bits) {
  Real value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

DIGEST_INLINE Bits NAMED(magnitude)(Real value) { return (Steps)NAMED(bits)(value) << 1 >> 1; }
DIGEST_INLINE Bits NAMED(larger)(Bits a, Bits b) { return a > b ? a : b; }
DIGEST_INLINE Bits NAMED(either)(Bits first, Bits a, Bits b) { return (-first & a) | (~-first & b); }

// A pair with a NaN or an Inf has zeros here.
typedef struct {
  Real gaps[TILE], ours[TILE], sizes[TILE], unmasked[TILE];
} NAMED(Terms);

DIGEST_INLINE void NAMED(add_terms)(Sums *sums, const NAMED(Terms) * terms, size_t count, double factor,
                                    int plain) {
  Sums own = *sums;  // So that they can stay in registers.
  for (size_t first = 0; first < count; first += LANES) {
#pragma GCC unroll 1
    for (size_t lane = 0; lane < LANES; lane++) {
      double gap = terms->gaps[first + lane] * factor, size = terms->sizes[first + lane] * factor;
      double unmasked = plain ? size : terms->unmasked[first + lane] * factor;
      own.apart[lane] += gap * gap;
      own.along[lane] += gap * (terms->ours[first + lane] * factor);
      own.total[lane] += size * size;
      own.unmasked[lane] += unmasked * unmasked;
    }
  }
  *sums = own;
}

// `plain` is a constant. It presumes the default kind of limit, and no NaN, Inf or mask, which removes a
// third of the instructions. If the values turn out otherwise, it adds nothing and returns 0.
DIGEST_INLINE int NAMED(measure_as)(int plain, FloatFormat format, const DistanceLimit *limit, Tile tile,
                                    Sums *sums, Distance *distance) {
  const Bits infinite = NAMED(bits)(INFINITY), one = NAMED(bits)(1), unscaled = !plain && !limit->scaled;
  const Bits subnormal = NAMED(bits)(limit->subnormal), scale = NAMED(bits)(limit->scale);
  const Bits mask = NAMED(bits)(limit->mask < REAL_MAX ? limit->mask : REAL_MAX),
             no_ulp = plain || !limit->ulp;
  const Steps sign = (Steps)1 << (8 * float_bytes(format) - 1), most = sign | (sign - 1);
  const Steps ulp = limit->ulp < most ? limit->ulp : most;
  const Real atol = limit->atol, rtol = limit->rtol;
  Bits floors[TILE], errors[TILE], flags[TILE];
  Bits worst = 0, widest = 0, relative = 0, largest = 0, special = 0, different = 0, exceeding = 0;
  Steps ulps = 0;
  NAMED(Terms) terms;
  for (size_t i = 0; i < tile.count; i += FLOOR_PERIOD)
    for (size_t lane = 0; lane < FLOOR_PERIOD; lane++) floors[i + lane] = NAMED(bits)(limit->floors[lane]);

  for (size_t i = 0; i < tile.count; i++) {
    Steps ours = load(format, tile.a, i), theirs = load(format, tile.b, i);
    Real x = float_value(format, ours), y = float_value(format, theirs), difference = x - y;
    Bits size = NAMED(larger)(NAMED(magnitude)(x), NAMED(magnitude)(y)), gap = NAMED(magnitude)(difference);
    Bits finite = plain | (size < infinite), in_sums = plain | (gap < infinite);
    Bits x_is_nan = NAMED(magnitude)(x) > infinite, y_is_nan = NAMED(magnitude)(y) > infinite;
    Bits broken = (finite | (x_is_nan & y_is_nan) | (ours == theirs)) ^ 1;
    Bits unmasked = NAMED(either)((plain ^ 1) & (gap == 0) & (size > mask), scale, size) & -in_sums;
    terms.gaps[i] = NAMED(real)(NAMED(bits)(difference) & -in_sums);
    terms.ours[i] = NAMED(real)(NAMED(bits)(x) & -(in_sums & (gap != 0)));
    terms.sizes[i] = NAMED(real)(size & -in_sums);
    if (!plain) terms.unmasked[i] = NAMED(real)(unmasked);
    gap = NAMED(either)(in_sums, gap, infinite - 1) & -finite;
    size = NAMED(either)(finite, size, one);

    Steps low = ours & (sign - 1), high = theirs & (sign - 1), along = low > high ? low - high : high - low;
    Steps steps = NAMED(either)(((ours ^ theirs) & sign) != 0, low + high, along) & -finite;
    Real error = NAMED(real)(gap) / NAMED(real)(NAMED(larger)(size, floors[i]));
    Real share = NAMED(real)(gap) / NAMED(real)(NAMED(either)(size != 0, size, one));
    Bits beyond = NAMED(either)(unscaled, NAMED(real)(gap) > atol + rtol * NAMED(real)(size), error > rtol);
    Bits integers = (plain ^ 1) & (size < subnormal) & (gap != 0);
    flags[i] = (beyond & (no_ulp | (steps > ulp))) | integers | broken;
    errors[i] = NAMED(either)(broken, infinite, NAMED(either)(integers, one, NAMED(bits)(error)));

    worst = NAMED(larger)(worst, errors[i]);
    widest = NAMED(larger)(widest, gap);
    relative = NAMED(larger)(relative, NAMED(bits)(share));
    largest = NAMED(larger)(largest, unmasked);
    ulps = steps > ulps ? steps : ulps;
    special |= in_sums ^ 1;
    different += ours != theirs;
    exceeding += flags[i];
  }

  if (plain && (widest >= infinite || largest > mask)) return 0;
  for (size_t i = 0; i < tile.count; i++) tile.beyond[i] = flags[i];
  NAMED(add_terms)(sums, &terms, tile.count, format == FLOAT_64 ? limit->factor : 1, plain);
  if (NAMED(real)(worst) > distance->error) {
    size_t at = 0;
    while (errors[at] != worst) at++;
    distance->error = NAMED(real)(worst), distance->worst = tile.first + at;
  }
  raise_to(&distance->widest, NAMED(real)(widest));
  raise_to(&distance->relative, NAMED(real)(relative));
  raise_to(&distance->largest, NAMED(real)(largest));
  if (ulps > distance->ulps) distance->ulps = ulps;
  distance->special |= special;
  distance->different += different;
  distance->exceeding += exceeding;
  return 1;
}

DIGEST_INLINE void NAMED(measure)(FloatFormat format, const DistanceLimit *limit, Tile tile, Sums *sums,
                                  Distance *distance) {
  int may_be_plain = limit->scaled && !limit->ulp && !limit->subnormal && !distance->special;
  if (!may_be_plain || !NAMED(measure_as)(1, format, limit, tile, sums, distance))
    NAMED(measure_as)(0, format, limit, tile, sums, distance);
}

#undef Real
#undef Bits
#undef Steps
#undef REAL_MAX
#undef NAMED
