// Where every hooked call arrives, and how script.js declares the hooks.
#include <errno.h>
#include <pthread.h>

#include "actions/actions.h"
#include "actions/lifecycle.h"
#include "base/heap.h"
#include "ops/postponed.h"
#include "runtime/guard.h"
#include "runtime/hooks.h"
#include "runtime/loaded.h"
#include "wire/session.h"

// It has one of the four functions, or none if it hooks nothing.
typedef struct {
  const char *name;
  u64 (*around)(Call *call);
  void (*before)(const Call *call), (*after)(const Call *call), (*amid)(const Call *call);
  bool resident;    // It acts between recordings too.
  bool starts_gpu;  // The process joins the recording here, if it has not.
} Action;

typedef struct {
  Hook hook;
  Action action;
} Binding;

enum { MAX_HOOKS = 1024 };
static Binding bindings[MAX_HOOKS];
static size_t binding_count;

__attribute__((noinline)) static u64 dispatch_inner(const Binding *binding, const u64 *arguments) {
  Call call = {.hook = &binding->hook, .arguments = arguments};
  signature_decode(&binding->hook.signature, arguments, &call.field);
  binding->action.amid(&call);
  return hook_forward(&binding->hook, arguments);
}

// Not inlined, or each of the thunks would hold a copy.
__attribute__((noinline)) static u64 dispatch(const Binding *binding, const u64 *arguments,
                                              const void *frame) {
  const Hook *hook = &binding->hook;
  const Action *action = &binding->action;
  u64 result = 0;
  if (action->amid) return dispatch_inner(binding, arguments);
  if (action->before && !session_is_joined()) return hook_forward(hook, arguments);
  if (inside_agent || action->after) {
    result = hook_forward(hook, arguments);
    // A process with no channel has not used a GPU, and most that make tensors never will.
    if (inside_agent || !(LOAD(channel) || action->starts_gpu)) return result;
  }
  inside_agent = true;
  int program_errno = errno;
  // A thread that was cancelled in one of our sleeps would leave the lock or the turn taken.
  int cancel_state;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  Call call = {.hook = hook,
               .runtime = hook->runtime,
               .arguments = arguments,
               .frame = frame,
               .program_errno = &program_errno};
  if (!action->around) {
    signature_decode(&hook->signature, arguments, &call.field);
    if (join_if_recording()) (action->after ?: action->before)(&call);
  } else if (action->resident || join_if_recording()) {
    signature_decode(&hook->signature, arguments, &call.field);
    if (call.field.per_thread && !call.field.stream) call.field.stream = STREAM_PER_THREAD;
    if (!action->resident) runtime_introduce(hook->runtime);
    result = action->around(&call);
  } else {
    postponed_flush();
    result = call_real(&call);
  }
  guard_leave();
  pthread_setcancelstate(cancel_state, NULL);
  errno = program_errno;
  inside_agent = false;
  return action->before ? hook_forward(hook, arguments) : result;
}

// A hooked function jumps to its thunk with only its own arguments, so each hook needs a thunk of its own to
// tell which it is. A thunk reads all slots, also those past the real arguments, hence no AddressSanitizer.
// clang-format off
#define THUNK(index) \
  __attribute__((no_sanitize_address)) static u64 thunk_##index(SLOTS(u64)) { \
    const u64 arguments[ARGUMENT_SLOTS] = {a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p}; \
    return dispatch(&bindings[index], arguments, __builtin_frame_address(0)); \
  }
#define THUNK_ADDRESS(index) thunk_##index,
#define TIMES_16(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7) \
  X(n##8) X(n##9) X(n##a) X(n##b) X(n##c) X(n##d) X(n##e) X(n##f)
#define TIMES_64(X, n, a, b, c, d) TIMES_16(X, n##a) TIMES_16(X, n##b) TIMES_16(X, n##c) TIMES_16(X, n##d)
#define TIMES_256(X, n) TIMES_64(X, n, 0, 1, 2, 3) TIMES_64(X, n, 4, 5, 6, 7) \
  TIMES_64(X, n, 8, 9, a, b) TIMES_64(X, n, c, d, e, f)
#define EACH_HOOK(X) TIMES_256(X, 0x0) TIMES_256(X, 0x1) TIMES_256(X, 0x2) TIMES_256(X, 0x3)
EACH_HOOK(THUNK)
static const AnyFunction thunks[MAX_HOOKS] = {EACH_HOOK(THUNK_ADDRESS)};

#define RECORDING_ENTRY(name) {#name, .around = on_##name},
#define RESIDENT_ENTRY(name) {#name, .around = on_##name, .resident = true},
#define FOLLOWING_ENTRY(name) {#name, .after = after_##name},
#define PRECEDING_ENTRY(name) {#name, .before = before_##name},
#define INNER_ENTRY(name) {#name, .amid = amid_##name},
static const Action actions[] = {{.name = "layout"}, {.name = "service"}, PRECEDING_ACTIONS(PRECEDING_ENTRY)
  {"start_pytorch", .after = after_start_pytorch, .starts_gpu = true}, INNER_ACTIONS(INNER_ENTRY)
  RECORDING_ACTIONS(RECORDING_ENTRY) RESIDENT_ACTIONS(RESIDENT_ENTRY) FOLLOWING_ACTIONS(FOLLOWING_ENTRY)};
// clang-format on

// Returns NULL if the line makes no sense, or there is no room for it.
EXPORTED Hook *hiptrace_declare(Runtime *runtime, const char *name, const char *action, const char *sources,
                                const char *item) {
  size_t i = 0;
  while (i < LENGTH(actions) && strcmp(actions[i].name, action)) i++;
  if (i == LENGTH(actions) || binding_count == MAX_HOOKS) return NULL;
  Binding *binding = &bindings[binding_count];
  *binding = (Binding){.action = actions[i]};
  binding->hook = (Hook){.thunk = thunks[binding_count],
                         .runtime = runtime,
                         .name = duplicate_text(name),
                         .item = layout_named(runtime, item)};
  if (!signature_parse(&binding->hook.signature, sources)) return NULL;
  if (!actions[i].around && !actions[i].before && !actions[i].after && !actions[i].amid)
    layout_add(&binding->hook);
  binding_count++;
  return &binding->hook;
}
