#include "frameworks/ranges.h"

#include "base/heap.h"
#include "base/lock.h"
#include "code/interpreter.h"
#include "frameworks/callers.h"
#include "memory/tensors.h"
#include "wire/session.h"

static __thread OpenRanges *open;
static pthread_key_t key_for_cleanup;
static u64 last_invocation;
static Observe *observer;

static void free_open(void *unused) {
  (void)unused;
  buffer_free(&open->ranges);
  buffer_free(&open->arguments);
  buffer_free(&open->made);
  free(open);
  open = NULL;
}

static void make_key(void) { pthread_key_create(&key_for_cleanup, free_open); }

OpenRanges *ranges_open(void) {
  if (open && open->generation != session_generation) {
    open->generation = session_generation;
    open->backward_module = 0;
    FOR_EACH (Allocation *, allocation, open->made) *allocation = NULL;  // Their ids mean nothing now.
  }
  return open;
}

static Range *top(void) {
  return open && open->ranges.size ? &ITEMS(open->ranges, Range)[COUNT(open->ranges, Range) - 1] : NULL;
}

Range *ranges_innermost(bool operator_wanted) {
  Range *range = top();
  if (operator_wanted) return range && range->kind == RANGE_OPERATOR ? range : NULL;
  for (size_t i = range ? COUNT(open->ranges, Range) : 0; i--; range--)
    if (range->kind != RANGE_OPERATOR) return range;
  return NULL;
}

bool range_keeps_data_in_tensors(const Range *operator) {
  return range_is_built_in(operator) && !operator->has_unread_tensor && layouts_see_new_tensors();
}

static bool wants_tensors(void) { return session_is_joined() && channel->capture != CAPTURE_CALLS; }

static void stop_listening(void) {
  int cancel_state = global_lock_outside_hook();
  if (!session_is_joined()) observer(NULL, DETAIL_NONE);
  global_unlock_outside_hook(cancel_state);
}

static bool enter(const void *identity, RangeKind kind, const char *name) {
  if (!session_is_joined()) {
    // A forked child has no channel. It leaves PyTorch's lock alone, which may have been held at the fork.
    if (LOAD(channel)) stop_listening();
    return false;
  }
  if (!open) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_key);
    pthread_setspecific(key_for_cleanup, open = allocate_zeroed(sizeof *open));
  }
  u64 invocation = top() ? top()->invocation : 0;
  if (!invocation && kind == RANGE_OPERATOR)
    invocation = __atomic_add_fetch(&last_invocation, 1, __ATOMIC_RELAXED);
  *APPEND(open->ranges, Range) =
      (Range){.identity = identity,
              .kind = kind,
              .name = name,
              .serial = memory_serial(),
              .invocation = invocation,
              .first_argument = COUNT(open->arguments, Argument),
              .first_made = COUNT(open->made, Allocation *),
              .python_frame = kind == RANGE_OPERATOR ? NULL : interpreter_newest_frame()};
  return wants_tensors();
}

static void argument(const ObservedTensor *tensor, const char *name, Access access) {
  if (tensor)
    *APPEND(open->arguments, Argument) = (Argument){strided_from(tensor), name, access};
  else
    top()->has_unread_tensor = true;
}

static void result(const void *identity, const ObservedTensor *tensor) {
  Range *range = top() && top()->identity == identity ? top() : NULL;
  if (range && !tensor) range->has_unread_tensor = true;
  if (!tensor || !wants_tensors()) return;
  // The views that one operator makes for another are not how the program sees the tensor. Nor, for long, is
  // a transposed one, and a flat one would tell less.
  bool nested = range && COUNT(open->ranges, Range) > 1 && range[-1].kind == RANGE_OPERATOR;
  Strided strided = strided_from(tensor);
  int cancel_state = global_lock_outside_hook();
  layouts_note_view(&strided, !nested && tensor->rank > 1 && layout_is_contiguous(&strided.layout));
  if (range && range->has_ops) layouts_note_use(strided.storage);  // Its kernels may hide their pointers.
  global_unlock_outside_hook(cancel_state);
}

void ranges_note_made(Allocation *allocation) {
  ranges_open();
  for (size_t i = top()->first_made; i < COUNT(open->made, Allocation *); i++)
    if (ITEMS(open->made, Allocation *)[i] == allocation) return;
  allocation_retain(allocation);
  *APPEND(open->made, Allocation *) = allocation;
}

// By now the operator's local tensors are freed, and each result has a type. So what is freed was for its own
// use, and so may be what has no type.
static void mark_scratch(const Range *operator) {
  for (size_t i = operator->first_made; i < COUNT(open->made, Allocation *); i++) {
    Tensor *tensor = as_tensor(ITEMS(open->made, Allocation *)[i]);
    if (!tensor) continue;
    bool is_workspace = !tensor->base.storages.size && range_keeps_data_in_tensors(operator);
    if (tensor_is_freed(tensor) || tensor->base.removed || is_workspace) tensors_mark_scratch(tensor);
    allocation_release(&tensor->base);
  }
  open->made.size = operator->first_made * sizeof(Allocation *);
}

static void conclude(const Range *operator) {
  int cancel_state = global_lock_outside_hook();
  ranges_open();
  mark_scratch(operator);
  // Its kernels may have hidden their pointers, and not every schema admits to a write: c10d::recv_ does not.
  for (size_t i = operator->first_argument; i < COUNT(open->arguments, Argument); i++)
    layouts_note_use(ITEMS(open->arguments, Argument)[i].tensor.storage);
  global_unlock_outside_hook(cancel_state);
}

static void leave(const void *identity) {
  Range *range = top();
  if (!range || range->identity != identity) return;
  if (range->has_ops) conclude(range);
  buffer_free(&range->by_storage);
  open->arguments.size = range->first_argument * sizeof(Argument);
  open->ranges.size -= sizeof *range;
}

static void node_made(u64 thread, u64 number) {
  if (!session_is_joined()) return;
  const Range *backward = ranges_innermost(false);
  int cancel_state = global_lock_outside_hook();
  u64 module = callers_find(backward ? backward->python_frame : NULL).module;
  global_unlock_outside_hook(cancel_state);
  callers_note_node(thread, number, module || !backward ? module : ranges_open()->backward_module);
}

static void node_runs(u64 thread, u64 number) {
  if (ranges_open()) open->backward_module = callers_module_of_node(thread, number);
}

void ranges_listen(Observe *observe) {
  static const Listener listener = {enter, argument, result, leave, node_made, node_runs};
  observer = observe;
  observe(&listener, wants_tensors() ? DETAIL_TENSORS : DETAIL_OPERATORS);
}
