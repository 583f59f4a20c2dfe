#include "capture/extents.h"

#include "base/map.h"
#include "memory/blocks.h"

enum { MAX_REMEMBERED = 1 << 17 };
enum { BYTES_PER_THREAD = 16, BYTES_PER_ELEMENT = 8 };
// An argument between these may be a length or an index. As an integer, any usual float is larger.
enum { LEAST_COUNT = 1 << 16, MOST_COUNT = 1 << 28 };

static Map surveyed;  // By kernel, the largest scale at which it was.
static Map farthest;  // By kernel and argument, how far it has written.
static Map exact;     // The same, by the launch's grid and integers too.

// 0 unless the parameter may be a small integer.
static u64 integer_in(const Op *op, const Parameter *parameter) {
  u64 value = 0;
  if (parameter->size == 4 || parameter->size == 8)
    memcpy(&value, op->args.bytes + parameter->offset, parameter->size);
  return value < MOST_COUNT ? value : 0;
}

static u64 scale_of_grid(const Op *op) { return BYTES_PER_THREAD * most(op->threads, 1); }

// In bytes, what its threads and its integers suggest.
static u64 scale_of(const Op *op) {
  u64 count = 0;
  FOR_EACH (Parameter, parameter, op->kernel->facts.parameters)
    count = most(count, integer_in(op, parameter));
  return most(scale_of_grid(op), count < LEAST_COUNT ? 0 : BYTES_PER_ELEMENT * count);
}

// All the entries of a pointer table count as one.
static u64 argument_key(const Op *op, const Operand *operand) {
  return hash_step(hash_step(op->kernel->id, operand->depth), operand->depth ? 0 : operand->held_at) | 1;
}

static u64 launch_key(const Op *op, const Operand *operand) {
  u64 key = hash_step(hash_step(argument_key(op, operand), operand->held_at), op->threads);
  for (size_t at = 0; at < op->args.size; at += 8) {
    uint32_t halves[2] = {0};
    memcpy(halves, op->args.bytes + at, least(8, op->args.size - at));
    if (blocks_first_in(word_at(halves), 1)) continue;
    for (int i = 0; i < 2; i++) key = hash_step(key, halves[i] < MOST_COUNT ? halves[i] : 0);
  }
  return key | 1;
}

static void raise_to(Map *map, u64 key, u64 value) {
  if (value > map_get(map, key)) map_put(map, key, value);
}

bool extents_are_unknown(const Op *op) { return scale_of(op) > 2 * map_get(&surveyed, op->kernel->id + 1); }
void extents_note_survey(const Op *op) { raise_to(&surveyed, op->kernel->id + 1, scale_of(op)); }

// What was written is mostly known only to the chunk, so the last one is not doubled.
u64 extent_without_integers(const Op *op, const Operand *operand) {
  u64 written = most(map_get(&farthest, argument_key(op, operand)), CHUNK_BYTES);
  return most(2 * written - CHUNK_BYTES, scale_of_grid(op));
}

u64 extent_at_most(const Op *op, const Operand *operand) {
  return most(extent_without_integers(op, operand), scale_of(op));
}

u64 extent_of_same_launch(const Op *op, const Operand *operand) {
  return map_get(&exact, launch_key(op, operand));
}

void extents_note_write(const Op *op, const Operand *operand, u64 size) {
  if (exact.used > MAX_REMEMBERED) map_clear(&exact, NULL);
  raise_to(&farthest, argument_key(op, operand), size);
  raise_to(&exact, launch_key(op, operand), size);
}

void extents_reset(void) {
  map_clear(&surveyed, NULL);
  map_clear(&farthest, NULL);
  map_clear(&exact, NULL);
}
