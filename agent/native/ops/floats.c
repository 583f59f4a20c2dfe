// A wrong format costs only time: a reader takes no sketch but that of the type which it finds itself.
#include "ops/floats.h"

#include "base/map.h"
#include "wire/channel.h"
#include "wire/pack.h"

enum { MAX_REMEMBERED = 1 << 17, ROUTES_PER_QUESTION = 128, IS_CONST = 0x100 };

static Map declared;   // By kernel and route, the recorder's answer plus 1.
static Map last_used;  // By pointer, the FloatFormat with which an op last used it.

#define OPERAND(op, index) (&ITEMS((op)->operands, Operand)[index])

// A route is the offset of each pointer on the way to an operand, as in model/declarations.py.
static u64 route_key(const Op *op, const Operand *operand) {
  u64 key = operand->parent < 0 ? op->kernel->id : route_key(op, OPERAND(op, operand->parent));
  for (size_t i = 0; operand->held_at < 0 && i < operand->path_size; i++)
    key = hash_step(key, op->paths.bytes[operand->path + i]);
  return hash_step(hash_step(key, 0), operand->held_at) | 1;
}

static void pack_route(Buffer *out, const Op *op, const Operand *operand) {
  if (operand->parent >= 0) pack_route(out, op, OPERAND(op, operand->parent));
  if (operand->held_at < 0)
    pack_chars(out, op->paths.bytes + operand->path, operand->path_size);
  else
    pack_int(out, operand->held_at);
}

static void ask_what_is_declared(const Op *op, size_t first) {
  size_t count = least(COUNT(op->operands, Operand) - first, ROUTES_PER_QUESTION);
  Buffer *question = channel_question("floats", 1 + count);
  pack_int(question, op->kernel->id);
  for (size_t i = first; i < first + count; i++) {
    pack_array(question, OPERAND(op, i)->depth + 1);
    pack_route(question, op, OPERAND(op, i));
  }
  Answer answer = channel_ask();
  if (declared.used > MAX_REMEMBERED) map_clear(&declared, NULL);
  for (size_t i = first; i < first + count; i++)
    map_put(&declared, route_key(op, OPERAND(op, i)), answer_word(&answer) + 1);
}

// A FloatFormat, and perhaps IS_CONST.
static u64 declaration_of(const Op *op, size_t index) {
  u64 key = route_key(op, OPERAND(op, index));
  if (!map_get(&declared, key)) ask_what_is_declared(op, index);
  return map_get(&declared, key) - 1;
}

static u64 pointer_key(const Operand *operand) {
  return hash_step(operand->address, hash_step(operand->allocation->born, 1)) | 1;
}

// Nearly all are. Those stay out of the map, which tensors that come and go would fill.
static bool is_at_start(const Operand *operand) {
  return operand->address == operand->allocation->facts.address;
}

// In a pool each pointer has its own format. Elsewhere, any pointer has the allocation's.
static FloatFormat earlier_format(const Operand *operand) {
  if (!operand->allocation || !operand->allocation->format) return FLOAT_NONE;
  FloatFormat format =
      is_at_start(operand) ? operand->allocation->start_format : map_get(&last_used, pointer_key(operand));
  return format ? format : operand->allocation->format;
}

// Both sides of a copy hold the same. A pinned buffer stages data of any type, so the GPU's side knows best.
static FloatFormat transferred_format(const Op *op) {
  const Operand *dst = OPERAND(op, 0), *src = OPERAND(op, COUNT(op->operands, Operand) - 1);
  if (src->floats.format || dst->floats.format)
    return src->floats.format ? src->floats.format : dst->floats.format;
  bool uploads = src->block && block_is_on_host(src->block);
  FloatFormat best = earlier_format(uploads ? dst : src);
  return best ? best : earlier_format(uploads ? src : dst);
}

void floats_assign(Op *op, size_t first) {
  for (size_t i = first; op->observation != UNOBSERVED && i < COUNT(op->operands, Operand); i++) {
    Operand *operand = OPERAND(op, i);
    if (operand->floats.format || operand->floats.size) continue;
    u64 found = op->kind == OP_LAUNCH ? declaration_of(op, i) : transferred_format(op);
    FloatFormat format = found & ~IS_CONST;
    operand->floats = (Floats){format ? format : earlier_format(operand), operand->size,
                               found & IS_CONST ? USE_INPUT : USE_NONE};
  }
}

void floats_remember(const Op *op) {
  if (last_used.used > MAX_REMEMBERED) map_clear(&last_used, NULL);
  FOR_EACH (Operand, operand, op->operands) {
    if (operand->allocation && op->observation != QUEUED) operand->allocation->sketched = 0;
    if (!operand->allocation || !operand->floats.format) continue;
    operand->allocation->format = operand->floats.format;
    if (is_at_start(operand))
      operand->allocation->start_format = operand->floats.format;
    else
      map_put(&last_used, pointer_key(operand), operand->floats.format);
  }
}

void floats_reset(void) {
  map_clear(&declared, NULL);
  map_clear(&last_used, NULL);
}
