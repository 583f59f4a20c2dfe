#include "frameworks/views.h"

#include "base/map.h"
#include "frameworks/ranges.h"
#include "frameworks/types.h"
#include "memory/blocks.h"
#include "memory/tensors.h"
#include "wire/rows.h"
#include "wire/session.h"

enum { MAX_REMEMBERED = 1 << 17, MAX_HIDDEN_TENSOR = 4096 };

typedef struct {
  const char *name;
  Use use;
  Layout layout;
  u64 span;  // In bytes from the operand's start.
} View;

static Map ids;
static u64 last_id;

static void pack_numbers(const int64_t *numbers, int count) {
  if (count == SHAPE_UNKNOWN) return pack_nil(&outbox);
  static Buffer text;
  text.size = 0;
  buffer_add_text(&text, "[");
  for (int i = 0; i < count; i++) {
    if (i) buffer_add_text(&text, ",");
    buffer_add_number(&text, numbers[i]);
  }
  buffer_add_text(&text, "]");
  pack_chars(&outbox, text.bytes, text.size);
}

static u64 id_of(const View *view) {
  static const char *const uses[] = {NULL, USE_NAMES};
  const Layout *layout = &view->layout;
  u64 key = hash_step(hash_step(hash_step((u64)view->name, view->use), layout->type), layout->rank);
  for (int axis = 0; axis < layout->rank; axis++)
    key = hash_step(hash_step(key, layout->shape[axis]), layout->strides[axis]);
  u64 id = map_get(&ids, key | 1);
  if (id) return id;
  if (ids.used > MAX_REMEMBERED) map_clear(&ids, NULL);
  map_put(&ids, key | 1, ++last_id);
  PACK_ROW(VIEWS, pack_int(&outbox, channel->process), pack_int(&outbox, last_id),
           pack_text(&outbox, view->name), pack_text(&outbox, uses[view->use]),
           pack_text(&outbox, tensor_type(layout->type)->name), pack_numbers(layout->shape, layout->rank),
           pack_numbers(layout->strides, layout->rank));
  rows_show_and_send();
  return last_id;
}

static Argument *first_argument(const Range *operator) {
  return ITEMS(ranges_open()->arguments, Argument) + operator->first_argument;
}

static size_t argument_count(const Range *operator) {
  return COUNT(ranges_open()->arguments, Argument) - operator->first_argument;
}

// An optimiser's operator has hundreds of arguments, and each of its launches as many pointers.
typedef struct {
  u64 storage;
  u64 reach;  // The highest end of this storage and those below it. They can overlap.
  size_t argument;
} IndexEntry;

// It is searched backwards, and the first of equals is to be found first.
static int by_storage_then_last(const void *left, const void *right) {
  const IndexEntry *a = left, *b = right;
  if (a->storage != b->storage) return a->storage < b->storage ? -1 : 1;
  return a->argument < b->argument ? 1 : -1;
}

static void index_arguments(Range *operator) {
  const Argument *arguments = first_argument(operator);
  size_t count = argument_count(operator);
  if (!count) return;
  IndexEntry *entries = buffer_extend(&operator->by_storage, count * sizeof *entries);
  for (size_t i = 0; i < count; i++) {
    const Strided *tensor = &arguments[i].tensor;
    entries[i] = (IndexEntry){tensor->storage, tensor->storage + tensor->storage_size, i};
  }
  qsort(entries, count, sizeof *entries, by_storage_then_last);
  for (size_t i = 1; i < count; i++) entries[i].reach = most(entries[i].reach, entries[i - 1].reach);
}

// Gives in turn each argument whose storage may hold the address, and then NULL. `place` starts as SIZE_MAX.
static const Argument *next_argument_at(const Range *operator, u64 address, size_t *place) {
  const IndexEntry *entries = ITEMS(operator->by_storage, IndexEntry);
  if (*place == SIZE_MAX) *place = count_below(&operator->by_storage, sizeof *entries, address + 1);
  if (!*place || entries[--*place].reach <= address) return NULL;
  return &first_argument(operator)[entries[*place].argument];
}

void views_settle_arguments(Runtime *runtime) {
  Range *operator = ranges_innermost(true);
  if (!operator || operator->has_ops) return;
  operator->has_ops = true;
  index_arguments(operator);
  for (size_t i = 0; i < argument_count(operator); i++) {
    const Strided *tensor = &first_argument(operator)[i].tensor;
    if (session_attached)
      tensors_adopt(block_at(runtime, tensor->storage), tensor->storage, tensor->storage_size);
    layouts_note_view(tensor, false);
  }
}

// A pointer that is not to a tensor's first element keeps only its type.
static View view_into(u64 address, u64 start, u64 span, const Layout *layout) {
  View view = {.layout = *layout, .span = start + span - address};
  if (address != start) view.layout.rank = SHAPE_UNKNOWN;
  u64 size = tensor_type(layout->type)->size;
  if (!size || (address - start) % size) view.layout.type = TYPE_UNKNOWN;
  return view;
}

// Arguments may share a storage, as q, k and v do. The best starts at the address, or else covers it.
static int fit_of(const Strided *tensor, u64 address) {
  if (address - tensor->storage >= tensor->storage_size) return 0;
  return address == tensor->address ? 3 : address - tensor->address < tensor->span ? 2 : 1;
}

static bool view_of_argument(const Range *operator, u64 address, const Storage *storage, View *view) {
  const Argument *best = NULL;
  int best_fit = 1;
  unsigned accesses = 0;  // A bit for each Access among those that fit best.
  size_t place = SIZE_MAX;
  for (const Argument *argument; (argument = next_argument_at(operator, address, &place));) {
    int fit = fit_of(&argument->tensor, address);
    if (fit < best_fit) continue;
    if (fit > best_fit) accesses = 0;
    if (!accesses || argument->tensor.span > best->tensor.span) best = argument;
    accesses |= 1 << argument->access;
    best_fit = fit;
  }
  if (!best) return false;
  const Strided *tensor = &best->tensor;
  *view = best_fit > 1 ? view_into(address, tensor->address, tensor->span, &tensor->layout)
                       : view_into(address, tensor->storage, tensor->storage_size,
                                   &(Layout){.type = tensor->layout.type, .rank = SHAPE_UNKNOWN});
  view->name = best->name;
  bool fresh = storage && !storage->used && !(accesses & 1 << ACCESS_READ);
  view->use = accesses == 1 << ACCESS_READ           ? USE_INPUT
              : accesses == 1 << ACCESS_OUT || fresh ? USE_OUTPUT
                                                     : USE_IN_PLACE;
  return true;
}

static View view_of_storage(const Range *operator, const Operand *operand, const Storage *storage) {
  View view = {.layout = UNKNOWN_LAYOUT};
  if (storage) view = view_into(operand->address, storage->address, storage->size, &storage->layout);
  Allocation *allocation = operand->allocation;
  if (!operator || !allocation) return view;
  Tensor *tensor = allocation->facts.kind == MEMORY_TENSOR ? as_tensor(allocation) : NULL;
  if (tensor && tensor_is_freed(tensor) && allocation->serial <= operator->serial) return view;
  if ((storage ? storage->serial : tensor ? allocation->serial : 0) > operator->serial) {
    view.use = USE_OUTPUT;
    if (tensor && allocation->serial > operator->serial) ranges_note_made(allocation);
  } else if (allocation->scratch ||
             (!storage && allocation->facts.kind != MEMORY_SYMBOL && range_keeps_data_in_tensors(operator))) {
    view.use = USE_SCRATCH;
  }
  return view;
}

static Storage *storage_of(const Operand *operand) {
  return operand->allocation ? storage_at(&operand->allocation->storages, operand->address) : NULL;
}

static bool recall(const Buffer *kept, Operand *operand) {
  FOR_EACH (KeptView, view, *kept) {
    if (view->address != operand->address || !view->view) continue;
    operand->view = view->view;
    operand->floats = view->floats;
    return true;
  }
  return false;
}

// PyTorch's own operators use no tensors but their arguments and those that they make, apart from small ones
// such as a generator's seed. Their structs are built on the stack, and the unused parts keep earlier calls'
// pointers.
bool views_is_leftover(const Op *op, u64 address, const Reach *reach) {
  const Storage *storage = storage_at(&reach->allocation->storages, address);
  if (!op->scope.built_in || !storage || storage->size <= MAX_HIDDEN_TENSOR) return false;
  if (op->kept_views) {
    FOR_EACH (KeptView, view, *op->kept_views)
      if (view->address == address) return false;
    return true;
  }
  const Range *operator = ranges_innermost(true);
  if (operator->has_unread_tensor || storage->serial > operator->serial || reach->allocation->scratch)
    return false;
  size_t place = SIZE_MAX;
  for (const Argument *argument; (argument = next_argument_at(operator, address, &place));)
    if (fit_of(&argument->tensor, address)) return false;
  return true;
}

void views_describe(const Op *op, Operand *operand) {
  if (op->kept_views && recall(op->kept_views, operand)) return;
  const Range *operator = op->kept_views ? NULL : ranges_innermost(true);
  const Storage *storage = storage_of(operand);
  if (!operator && !storage) return;
  View view;
  if (!operator || !view_of_argument(operator, operand->address, storage, &view))
    view = view_of_storage(operator, operand, storage);
  // A copy may take only a part of a tensor, and a graph's launch may have cut the operand short.
  if (view.span > operand->size) view.layout.rank = SHAPE_UNKNOWN;
  if (view.use || view.layout.type != TYPE_UNKNOWN) operand->view = id_of(&view);
  bool is_workspace = view.use == USE_SCRATCH && operand->size >= SPARED_BYTES;
  if (view.layout.type == TYPE_UNKNOWN && is_workspace)
    operand->floats = (Floats){FLOAT_NONE, operand->size, USE_SCRATCH};
  if (view.layout.type == TYPE_UNKNOWN) return;
  // The same bytes as `floats_in` in model/sketch.py looks for.
  u64 covered = view.layout.rank == SHAPE_UNKNOWN ? operand->size : view.span;
  Use use = view.use == USE_SCRATCH ? USE_NONE : view.use;  // Scratch that has a type may be compared.
  operand->floats = (Floats){tensor_type(view.layout.type)->floats, covered, use};
}

bool views_is_given(const Operand *operand) {
  const Range *operator = ranges_innermost(true);
  View view;
  return !operator || view_of_argument(operator, operand->address, NULL, &view);
}

void views_note_use(const Op *op) {
  FOR_EACH (Operand, operand, op->operands) {
    Storage *storage = storage_of(operand);
    if (storage) storage->used = true;
  }
}

void views_keep(const Op *op, Buffer *kept) {
  FOR_EACH (Operand, operand, op->operands)
    *APPEND(*kept, KeptView) = (KeptView){operand->address, operand->view, operand->floats};
}

void views_reset(void) {
  map_clear(&ids, NULL);
  last_id = 0;
}
