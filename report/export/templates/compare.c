// Holds the kernel's output against the expected one, by the same test as `hiptrace replay`.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "reproducer.h"

enum { BLOCK_BYTES = 1 << 18 };  // Each block of an array has a typical size of its own.
enum { SCALE_SAMPLE = 256, FEWEST_VECTORS = 8, SHOWN = 5 };

typedef struct {
  size_t element;
  uint64_t expected, found;  // Their bits.
} Pair;

static uint64_t sign_of(Type type) { return 1ULL << (8 * type.bytes - 1); }

static double value_of(uint64_t bits, Type type) {
  uint64_t sign = sign_of(type), magnitude = bits & (sign - 1);
  if (!type.exponent_bits) return type.is_signed && bits & sign ? -(double)(sign - magnitude) : (double)bits;
  int digits = 8 * type.bytes - 1 - type.exponent_bits, exponent = magnitude >> digits;
  uint64_t one = 1ULL << digits, fraction = magnitude & (one - 1);
  double value = ldexp(exponent ? one + fraction : fraction, (exponent ? exponent : 1) - type.bias - digits);
  if (type.specials == HAS_INFINITY && exponent == (1 << type.exponent_bits) - 1)
    value = fraction ? NAN : INFINITY;
  if (type.specials == NAN_IS_ALL_ONES && magnitude == sign - 1) value = NAN;
  if (type.specials == NAN_IS_MINUS_ZERO && bits == sign) value = NAN;
  return bits & sign ? -value : value;
}

static int by_size(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// A typical magnitude: the upper quartile of the distinct ones in a sample of every `stride`th pair.
static double scale_of(const Pair *pairs, size_t count, size_t stride, Type type) {
  double sizes[2 * SCALE_SAMPLE] = {0};
  size_t sampled = 0, distinct = 0;
  for (size_t i = 0; i < count; i += count / SCALE_SAMPLE | 1) {
    double a = fabs(value_of(pairs[i * stride].expected, type)),
           b = fabs(value_of(pairs[i * stride].found, type));
    if (a > 0 && b > 0 && fmin(a, b) < INFINITY) sizes[sampled++] = fmin(a, b);
  }
  qsort(sizes, sampled, sizeof *sizes, by_size);
  for (size_t i = 0; i < sampled; i++)
    if (!distinct || sizes[i] != sizes[distinct - 1]) sizes[distinct++] = sizes[i];
  return distinct ? sizes[(distinct - 1) * 3 / 4] : 0;
}

static int agree(Pair pair, Type type, Tolerance limit, double scale) {
  if (pair.expected == pair.found || !type.exponent_bits || limit.exact) return pair.expected == pair.found;
  double a = value_of(pair.expected, type), b = value_of(pair.found, type), tiny = ldexp(1, 1 - type.bias);
  if (!isfinite(a) || !isfinite(b)) return a == b || (isnan(a) && isnan(b));
  double gap = fabs(a - b), size = fmax(fabs(a), fabs(b));
  if (limit.type_is_guessed && type.bytes >= 4 && size < tiny) return gap == 0;
  uint64_t sign = sign_of(type), x = pair.expected & (sign - 1), y = pair.found & (sign - 1);
  uint64_t steps = (pair.expected ^ pair.found) & sign ? x + y : x > y ? x - y : y - x;
  if (limit.ulp && steps <= limit.ulp) return 1;
  double allowed = limit.atol + limit.rtol * (limit.scaled ? fmax(size, fmax(scale, tiny)) : size);
  return type.bytes == 8 ? gap <= allowed : (float)gap <= (float)allowed;  // So that 0.1f is within 0.1.
}

// The scalars of the elements from `first` on that the kernel changed, or should have.
static size_t gather(const Output *out, unsigned char *const bytes[3], size_t first, size_t stop,
                     Pair *pairs) {
  size_t count = 0;
  for (size_t element = first; element < stop; element++) {
    size_t at = out->start + element * out->element_size;
    const unsigned char *before = bytes[0] + at, *expected = bytes[1] + at, *found = bytes[2] + at;
    int same = !memcmp(expected, found, out->element_size);
    if (same && (out->tolerance.unordered || !memcmp(before, found, out->element_size))) continue;
    for (size_t lane = 0; lane < out->lanes; lane++) {
      Pair *pair = &pairs[count++];
      *pair = (Pair){element, 0, 0};
      memcpy(&pair->expected, expected + out->field_offset + lane * out->type.bytes, out->type.bytes);
      memcpy(&pair->found, found + out->field_offset + lane * out->type.bytes, out->type.bytes);
    }
  }
  return count;
}

static Type sorted_type;
static int by_value(const void *a, const void *b) {
  uint64_t bits[] = {*(const uint64_t *)a, *(const uint64_t *)b}, sign = sign_of(sorted_type);
  for (int i = 0; i < 2 && sorted_type.exponent_bits; i++)
    bits[i] = bits[i] & sign ? ~bits[i] & (sign - 1) : bits[i] | sign;
  return (bits[0] > bits[1]) - (bits[0] < bits[1]);
}

static void sort_each_side(Pair *pairs, size_t count, Type type) {
  uint64_t *values = calloc(2 * count + 1, sizeof *values);
  if (!values) exit(CANNOT_TELL);
  for (size_t i = 0; i < count; i++) values[i] = pairs[i].expected, values[count + i] = pairs[i].found;
  sorted_type = type;
  for (int side = 0; side < 2; side++) qsort(values + side * count, count, sizeof *values, by_value);
  for (size_t i = 0; i < count; i++) pairs[i].expected = values[i], pairs[i].found = values[count + i];
  free(values);
}

// `bytes` are the buffer's before the launch, as expected, and as found. Returns how many values are wrong.
static size_t check_output(const Output *out, unsigned char *const bytes[3], size_t *inexact) {
  size_t wrong = 0, step = out->element_size < BLOCK_BYTES ? BLOCK_BYTES / out->element_size : 1;
  if (out->tolerance.unordered) step = out->elements;
  Pair *pairs = calloc(step * out->lanes + 1, sizeof *pairs);
  if (!pairs) exit(CANNOT_TELL);
  for (size_t first = 0; first < out->elements; first += step) {
    size_t count =
        gather(out, bytes, first, first + step < out->elements ? first + step : out->elements, pairs);
    for (size_t i = 0; i < count; i++) *inexact += pairs[i].expected != pairs[i].found;
    if (out->tolerance.unordered) sort_each_side(pairs, count, out->type);
    double scale = scale_of(pairs, count, 1, out->type), last = 0;
    // The last lane of a float4 is often another quantity, which a large scale would hide.
    if (out->lanes == 4 && count >= 4 * FEWEST_VECTORS) last = scale_of(pairs + 3, count / 4, 4, out->type);
    for (size_t i = 0; i < count; i++)
      if (!agree(pairs[i], out->type, out->tolerance, last && i % 4 == 3 ? fmin(last, scale) : scale) &&
          wrong++ < SHOWN)
        printf("%s[%zu]%s is %.9g, not %.9g\n", out->name, pairs[i].element, out->lane_names[i % out->lanes],
               value_of(pairs[i].found, out->type), value_of(pairs[i].expected, out->type));
  }
  free(pairs);
  return wrong;
}

int check_outputs(const Launch *launch) {
  size_t wrong = 0, inexact = 0;
  if (!launch->buffers->input) {
    puts("INCONCLUSIVE: the kernel finished, but has no operand to compare");
    return CANNOT_TELL;
  }
  for (const Buffer *buffer = launch->buffers; buffer->input; buffer++) {
    if (!buffer->expected) {
      puts("INCONCLUSIVE: the kernel finished, which it did not in the recording, so no output is expected");
      return CANNOT_TELL;
    }
    unsigned char *const bytes[] = {read_moved(launch, buffer, buffer->input),
                                    read_moved(launch, buffer, buffer->expected), download(buffer)};
    for (const Output *each = launch->outputs; each->name; each++) {
      Output out = *each;
      if (&launch->buffers[out.buffer] != buffer || out.start > buffer->size) continue;
      if (out.elements > (buffer->size - out.start) / out.element_size)  // A variable may have shrunk.
        out.elements = (buffer->size - out.start) / out.element_size;
      wrong += check_output(&out, bytes, &inexact);
    }
    for (int i = 0; i < 3; i++) free(bytes[i]);
  }
  if (wrong && launch->doubt) {
    printf("INCONCLUSIVE: the output is not the expected one, but %s\n", launch->doubt);
    return CANNOT_TELL;
  }
  if (wrong)
    printf("DIVERGED: %zu %s from the expected output\n", wrong,
           wrong > 1 ? "values differ" : "value differs");
  else
    printf("SAME: the kernel gives the expected output, %s\n", inexact ? "within tolerance" : "bit for bit");
  return wrong ? DOES_NOT : GIVES_THE_OUTPUT;
}
