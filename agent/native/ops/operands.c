#include "ops/operands.h"

#include "base/system.h"
#include "frameworks/views.h"
#include "memory/blind_spots.h"
#include "memory/blocks.h"
#include "memory/pointers.h"
#include "memory/textures.h"
#include "ops/strays.h"
#include "wire/channel.h"
#include "wire/session.h"

// Past this many, a pointer into memory that is already captured gets no operand of its own.
enum { MAX_OVERLAPPING_OPERANDS = 256 };
enum { MAX_STRIDE_POINTERS = 64 };  // In one entry of a pointer table.
enum { RECENT_OPERANDS = 8 };
enum { MAX_ATTRIBUTES = 64 };  // Of one launch. There are about 20 kinds.

#define OPERAND(op, index) (&ITEMS((op)->operands, Operand)[index])

static void extend_path(Op *op, Operand *operand, const char *before, u64 number, const char *after) {
  buffer_add_text(&op->paths, before);
  buffer_add_number(&op->paths, number);
  buffer_add_text(&op->paths, after);
  operand->path_size = op->paths.size - operand->path;
}

// A free need not wait for users that are all in its own stream.
static void note_stream(Block *block, u64 stream) {
  bool others_read = block->base.users > USERS_PER_OPERAND && block->last_stream != stream;
  block->last_stream = others_read ? SEVERAL_STREAMS : stream;
}

// Tuned kernels are given the same few pointers many times over.
static const Operand *recent_at(const Op *op, size_t count, u64 address) {
  for (size_t i = count; i-- > count - least(count, RECENT_OPERANDS);)
    if (OPERAND(op, i)->address == address && OPERAND(op, i)->role == ROLE_REACHED) return OPERAND(op, i);
  return NULL;
}

Operand *operands_add(Op *op, const char *path, Role role, u64 address, const Reach *reach) {
  Operand *operand = APPEND(op->operands, Operand);
  operand->role = role;
  operand->address = address;
  operand->size = reach->size;
  operand->parent = -1;
  operand->held_at = -1;
  operand->wanted[BEFORE] = role == ROLE_REACHED || role == ROLE_SOURCE;
  operand->wanted[AFTER] = role == ROLE_REACHED || role == ROLE_DESTINATION;
  operand->path = op->paths.size;
  operand->path_size = strlen(path);
  buffer_add_text(&op->paths, path);
  if (reach->block) {
    operand->block = reach->block;
    operand->allocation = reach->allocation;
    allocation_retain(&reach->block->base);
    allocation_retain(reach->allocation);
    if (role != ROLE_SUBJECT) note_stream(reach->block, op->stream);
    if (role == ROLE_REACHED && reach_is_cut_short(address, reach)) op->gaps |= GAP_UNREADABLE;
  }
  const Operand *same =
      role == ROLE_REACHED ? recent_at(op, COUNT(op->operands, Operand) - 1, address) : NULL;
  if (same && same->size == operand->size && !op->number) {  // Once it is numbered, floats get guessed.
    operand->view = same->view;
    operand->floats = same->floats;
  } else if (role != ROLE_SUBJECT) {
    views_describe(op, operand);
  }
  return operand;
}

// An operator keeps its arguments alive while it runs, so there such a pointer is surely a leftover.
static void note_freed_tensor(const Op *op) {
  if (!op->scope.invocation) blind_spot_report(BLIND_FREED_TENSOR, NULL);
}

// `at` is where the parameter holds the pointer, or the handle that stands for it.
static void add_argument(Op *op, size_t index, const Parameter *parameter, u64 at, u64 address) {
  bool whole = parameter->size == 8;
  const Operand *same = recent_at(op, COUNT(op->operands, Operand), address);
  Reach reach = same ? (Reach){same->block, same->allocation, same->size, false} : (Reach){0};
  if (!same && !reach_of(op->runtime, address, &reach)) return strays_judge_word(op, parameter, address);
  if (COUNT(op->operands, Operand) == MAX_OPERANDS) {
    op->gaps |= GAP_POINTER_LIMIT;
  } else if (!whole && reach.abandoned) {
    note_freed_tensor(op);
  } else if (whole || same || !views_is_leftover(op, address, &reach)) {
    Operand *operand = operands_add(op, "", ROLE_REACHED, address, &reach);
    operand->held_at = parameter->offset + at;
    extend_path(op, operand, "arg", index, "");
    if (!whole) extend_path(op, operand, "+", at, "");
    // A tensor holds numbers, whatever type its kernel wraps them in.
    if (parameter->to_structs && channel->capture == CAPTURE_DIGESTS && reach.allocation &&
        reach.allocation->facts.kind != MEMORY_TENSOR)
      blind_spot_report(BLIND_STRUCTS, op->kernel->facts.symbol);
  }
}

// A texture's handle gives way to its address. NVIDIA's handles are small numbers, which would match scalars.
static u64 through_handle(Op *op, const Parameter *parameter, u64 word) {
  bool whole = parameter->size == 8,
       plausible = could_be_pointer(word) || (whole && parameter->may_be_handle);
  if ((plausible || !whole) && surface_exists(word, op->device)) op->gaps |= GAP_SURFACE;
  u64 address = plausible ? texture_address(word, op->device) : 0;
  return address ? address : word;
}

// A packed struct may hold a pointer at any offset. Trying them all is slow, so that is done at a kernel's
// first launch, and again each time that their number has doubled.
static void find_unaligned(Op *op, Kernel *kernel) {
  u64 earlier = kernel->launches_seen++;
  if (earlier & (earlier + 1) || channel->capture == CAPTURE_CALLS) return;
  FOR_EACH (Parameter, parameter, kernel->facts.parameters) {
    for (u64 at = parameter->offset; parameter->size > 8 && at + 8 <= parameter->offset + parameter->size;
         at++) {
      u64 word = word_at(op->args.bytes + at);
      if (at % 8 == 0 || !could_be_pointer(word) || !block_at(NULL, word)) continue;
      size_t place = count_below(&kernel->unaligned, sizeof at, at);
      if (place == COUNT(kernel->unaligned, u64) || ITEMS(kernel->unaligned, u64)[place] != at)
        buffer_splice(&kernel->unaligned, place * sizeof at, 0, &at, sizeof at);
    }
  }
}

static void scan_parameter(Op *op, size_t index, const Parameter *parameter) {
  // A structure is searched word by word. Its padding may hold stale pointers, so only live memory counts.
  bool whole = parameter->size == 8;
  if (!whole && channel->capture == CAPTURE_CALLS) return;  // The search would cost more than the launch.
  for (u64 at = whole ? 0 : -parameter->offset % 8; at + 8 <= parameter->size; at += 8) {
    u64 word = word_at(op->args.bytes + parameter->offset + at);
    if (any_textures) word = through_handle(op, parameter, word);
    if (could_be_pointer(word) || (parameter->pointer && word)) add_argument(op, index, parameter, at, word);
  }
  FOR_EACH (u64, offset, op->kernel->unaligned) {
    u64 at = *offset - parameter->offset, word = word_at(op->args.bytes + *offset);
    if (at < parameter->size && could_be_pointer(word)) add_argument(op, index, parameter, at, word);
  }
}

// A program that packs the arguments of an assembly kernel itself need not keep to the declared layout.
// hipBLASLt's grouped GEMM has its table's address where two sizes are declared.
static bool may_break_layout(const Kernel *kernel, const Call *call) {
  const char *symbol = kernel->facts.symbol;
  return !call->field.params && channel->capture != CAPTURE_CALLS && symbol && strncmp(symbol, "_Z", 2);
}

static void scan_across(Op *op, size_t index, const Parameter *parameter) {
  if (parameter->size != 4 || parameter->offset + 8 > op->args.size) return;
  u64 word = word_at(op->args.bytes + parameter->offset);
  if (could_be_pointer(word) && block_at(session_attached ? op->runtime : NULL, word))
    add_argument(op, index, parameter, 0, word);
}

static void add_symbol(void *context, Block *symbol) {
  Op *op = context;
  if (!symbol) {
    op->gaps |= GAP_UNREADABLE;
    return;
  }
  Operand *operand = operands_add(op, "symbol ", ROLE_REACHED, symbol->base.facts.address,
                                  &(Reach){symbol, &symbol->base, symbol->base.facts.size, false});
  if (symbol->name) buffer_add(&op->paths, symbol->name, strnlen(symbol->name, 1024));
  operand->path_size = op->paths.size - operand->path;
}

// Whether an operand starts at the address, or else whether one covers it.
static bool is_captured(const Op *op, u64 address, bool as_a_start) {
  FOR_EACH (Operand, operand, op->operands)
    if (as_a_start ? operand->address == address : address - operand->address < operand->size) return true;
  return false;
}

// What a replay of the launch must be given too. The others are hints, or concern the order of launches.
static void note_attributes(Op *op, const Fields *f) {
  bool cooperative = f->cooperative;
  const LaunchAttribute *attributes = (const LaunchAttribute *)f->attributes;
  for (u64 i = 0; attributes && i < least(f->attribute_count, MAX_ATTRIBUTES); i++) {
    unsigned id = attributes[i].id, value[3];
    memcpy(value, attributes[i].value, sizeof value);
    cooperative |= id == ATTRIBUTE_COOPERATIVE && value[0];
    if (id == ATTRIBUTE_CLUSTER && value[0])
      buffer_print(&op->detail, ",\"cluster\":[%u,%u,%u]", value[0], value[1], value[2]);
  }
  if (cooperative) op_add_detail(op, "cooperative", 1);
  if (f->work_items)
    buffer_print(&op->detail, ",\"work_items\":[%lu,%lu,%lu]", f->grid_x, f->grid_y, f->grid_z);
}

void operands_of_launch(Op *op, const Call *call) {
  Kernel *kernel = call->kernel ? call->kernel : kernel_of(call->runtime, &call->field, op->device);
  op->kernel = kernel;
  const Fields *f = &call->field;
  op->threads = f->grid_x * f->grid_y * f->grid_z;
  if (!f->work_items) op->threads *= f->block_x * f->block_y * f->block_z;
  note_attributes(op, f);
  if (!(op->has_args = kernel_pack_arguments(kernel, &call->field, call->packed_args, &op->args))) {
    op->gaps |= GAP_UNDECODED;
    return;
  }
  if (kernel->lacks_code) op->gaps |= GAP_NO_CODE;
  find_unaligned(op, kernel);
  size_t index = 0;
  bool across = may_break_layout(kernel, call);
  FOR_EACH (Parameter, parameter, kernel->facts.parameters) {
    if (across) scan_across(op, index, parameter);
    scan_parameter(op, index++, parameter);
  }
  kernel_visit_symbols(kernel, op->runtime, op->device, add_symbol, op);
  strays_judge_launch(op);
}

// The size of a pointer table's entries, judged by how its pointers repeat. One word if they do not.
static u64 stride_of(const Pointer *pointers, size_t count) {
  for (size_t period = 1; period <= least(count / 2, MAX_STRIDE_POINTERS); period++) {
    u64 stride = pointers[period].place - pointers[0].place;
    size_t i = period;
    while (i < count && pointers[i].place - pointers[i - period].place == stride) i++;
    if (i == count && count % period == 0) return stride;
  }
  return 8;
}

// Its path reads like arg1[3]+8, or like "symbol params+16".
static void add_held(Op *op, size_t parent, const Pointer *pointer, u64 stride, const Reach *reach) {
  Operand *operand = operands_add(op, "", ROLE_REACHED, pointer->target, reach);
  const Operand *holder = OPERAND(op, parent);
  operand->parent = (int)parent;
  operand->depth = holder->depth + 1;
  u64 at = operand->held_at = pointer->place - holder->address;
  char *copy = buffer_extend(&op->paths, holder->path_size);
  memcpy(copy, op->paths.bytes + holder->path, holder->path_size);
  bool is_symbol = holder->parent < 0 && holder->held_at < 0;
  if (!is_symbol) extend_path(op, operand, "[", at / stride, "]");
  if (is_symbol || stride != 8) extend_path(op, operand, "+", is_symbol ? at : at % stride, "");
}

static void follow(Op *op, size_t parent) {
  const Operand holder = *OPERAND(op, parent);
  if (holder.block->pointers_dropped) op->gaps |= GAP_POINTER_LIMIT;
  size_t count;
  const Pointer *pointers = pointers_within(holder.block, holder.address, holder.size, &count);
  u64 stride = stride_of(pointers, count);
  for (const Pointer *pointer = pointers; count--; pointer++) {
    size_t known = COUNT(op->operands, Operand);
    bool sparing = known >= MAX_OVERLAPPING_OPERANDS || holder.depth == MAX_POINTER_DEPTH;
    Reach reach;
    if (!reach_of(NULL, pointer->target, &reach)) continue;
    if (reach.abandoned) note_freed_tensor(op);
    if (reach.abandoned || is_captured(op, pointer->target, !sparing)) continue;
    if (known >= MAX_OPERANDS || holder.depth == MAX_POINTER_DEPTH) {
      op->gaps |= GAP_POINTER_LIMIT;
      return;
    }
    add_held(op, parent, pointer, stride, &reach);
  }
}

void operands_follow_pointers(Op *op, size_t first, size_t stop) {
  for (size_t i = first; i < stop; i++)
    if (OPERAND(op, i)->block->pointers.size) follow(op, i);
}

void operands_note_copied_pointers(const Op *op) {
  static char bytes[CHUNK_BYTES];
  if (COUNT(op->operands, Operand) != 2) return;
  const Operand *dst = ITEMS(op->operands, Operand), *src = dst + 1;
  if (!dst->block || !dst->wanted[AFTER] || dst->size != src->size) return;
  if (src->block && !src->block->base.facts.host_address)
    return pointers_copy(dst->block, dst->address, src->block, src->address, src->size);
  if (src->block && src->block->base.facts.kind == MEMORY_MANAGED) return;  // Reading would move its pages.
  for (u64 done = 0, size; done < src->size; done += size) {
    size = least(src->size - done, sizeof bytes);
    if (read_safely(bytes, src->address + done, size))
      pointers_note(op->runtime, dst->block, dst->address + done, bytes, size);
  }
}
