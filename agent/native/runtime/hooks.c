#include "runtime/hooks.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>

#include "actions/actions.h"
#include "actions/lifecycle.h"
#include "base/heap.h"
#include "runtime/runtime.h"

// Both ABIs pass integers and small structures in 8-byte slots, so one signature forwards them all.
#define SLOTS(type)                                                                                       \
  type a, type b, type c, type d, type e, type f, type g, type h, type i, type j, type k, type l, type m, \
      type n, type o, type p
typedef u64 (*Function)(SLOTS(u64));

enum { MAX_HOOKS = 1024 };
static Hook hooks[MAX_HOOKS];
static size_t hook_count;

static __thread bool inside;  // Calls nested in a hooked one, and our own, count for nothing.
static __thread int program_errno;

static u64 forward(const Hook *hook, const u64 *a) {
  return ((Function)hook->real)(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11],
                                a[12], a[13], a[14], a[15]);
}

void hooks_ignore_thread(void) { inside = true; }

u64 call_real(const Call *call) {
  program_call_begin();
  errno = program_errno;
  u64 result = forward(call->hook, call->arguments);
  program_errno = errno;
  program_call_end((int)result);
  return result;
}

static void decode(const Hook *hook, const u64 *arguments, Fields *fields) {
  for (const FieldSource *source = hook->sources; source < hook->sources + hook->source_count; source++) {
    u64 value = source->offset;
    if (source->from != FROM_CONSTANT) {
      const char *base =
          source->from == FROM_POINTER ? (char *)arguments[source->slot] : (char *)&arguments[source->slot];
      value = 0;
      if (base)
        source->bytes == 4 ? memcpy(&value, base + source->offset, 4)
                           : memcpy(&value, base + source->offset, 8);
    }
    memcpy((char *)fields + source->field, &value, sizeof value);
  }
}

void decode_structure(const Hook *layout, const void *structure, Fields *fields) {
  const u64 arguments[ARGUMENT_SLOTS] = {(u64)structure};
  decode(layout, arguments, fields);
}

const Hook *layout_named(const Runtime *runtime, const char *name) {
  for (size_t i = 0; i < LOAD(hook_count); i++)
    if (hooks[i].runtime == runtime && !strcmp(hooks[i].name, name)) return &hooks[i];
  return NULL;
}

__attribute__((noinline)) static u64 dispatch(const Hook *hook, const u64 *arguments, const void *frame) {
  if (inside) return forward(hook, arguments);
  inside = true;
  program_errno = errno;
  int cancel_state;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  Call call = {.hook = hook, .runtime = hook->runtime, .arguments = arguments, .frame = frame};
  u64 result;
  if (hook->resident || join_if_recording()) {
    decode(hook, arguments, &call.field);
    if (call.field.per_thread && !call.field.stream) call.field.stream = STREAM_PER_THREAD;
    if (!hook->resident) runtime_introduce(hook->runtime);
    result = hook->action(&call);
  } else {
    result = call_real(&call);
  }
  runtime_leave();
  pthread_setcancelstate(cancel_state, NULL);
  errno = program_errno;
  inside = false;
  return result;
}

// clang-format off
#define THUNK(index) \
  __attribute__((no_sanitize_address)) static u64 thunk_##index(SLOTS(u64)) { \
    const u64 arguments[ARGUMENT_SLOTS] = {a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p}; \
    return dispatch(&hooks[index], arguments, __builtin_frame_address(0)); \
  }
#define THUNK_ADDRESS(index) thunk_##index,
#define TIMES_16(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7) \
  X(n##8) X(n##9) X(n##a) X(n##b) X(n##c) X(n##d) X(n##e) X(n##f)
#define TIMES_64(X, n, a, b, c, d) TIMES_16(X, n##a) TIMES_16(X, n##b) TIMES_16(X, n##c) TIMES_16(X, n##d)
#define TIMES_256(X, n) TIMES_64(X, n, 0, 1, 2, 3) TIMES_64(X, n, 4, 5, 6, 7) \
  TIMES_64(X, n, 8, 9, a, b) TIMES_64(X, n, c, d, e, f)
#define EACH_HOOK(X) TIMES_256(X, 0x0) TIMES_256(X, 0x1) TIMES_256(X, 0x2) TIMES_256(X, 0x3)
EACH_HOOK(THUNK)
static const Function thunks[MAX_HOOKS] = {EACH_HOOK(THUNK_ADDRESS)};

#define FIELD_ENTRY(name) {#name, offsetof(Fields, name)},
#define RECORDING_ENTRY(name) {#name, on_##name, false},
#define RESIDENT_ENTRY(name) {#name, on_##name, true},
static const struct { const char *name; unsigned short offset; } field_names[] = {FIELDS(FIELD_ENTRY)};
static const struct { const char *name; u64 (*action)(Call *); bool resident; } actions[] = {
  {"layout", NULL, false}, RECORDING_ACTIONS(RECORDING_ENTRY) RESIDENT_ACTIONS(RESIDENT_ENTRY)};
// clang-format on

// `text` is words of the form field:from:slot:offset:bytes.
static bool parse_sources(Hook *hook, const char *text) {
  Buffer sources = {0};
  char name[32];
  unsigned from, slot, offset, bytes;
  for (int used; sscanf(text, " %31[a-z_]:%u:%u:%u:%u%n", name, &from, &slot, &offset, &bytes, &used) == 5;
       text += used) {
    size_t i = 0;
    while (i < LENGTH(field_names) && strcmp(field_names[i].name, name)) i++;
    if (i == LENGTH(field_names) || slot >= ARGUMENT_SLOTS) break;
    *APPEND(sources, FieldSource) = (FieldSource){field_names[i].offset, slot, bytes, from, offset};
  }
  hook->sources = ITEMS(sources, FieldSource);
  hook->source_count = COUNT(sources, FieldSource);
  return !*text;
}

// Returns NULL if the line makes no sense, or there is no room for it.
EXPORTED Hook *hiptrace_declare(Runtime *runtime, const char *name, const char *action, const char *sources,
                                const char *item) {
  size_t i = 0;
  while (i < LENGTH(actions) && strcmp(actions[i].name, action)) i++;
  if (i == LENGTH(actions) || hook_count == MAX_HOOKS) return NULL;
  Hook *hook = &hooks[hook_count];
  *hook = (Hook){.thunk = thunks[hook_count],
                 .runtime = runtime,
                 .name = duplicate_text(name),
                 .action = actions[i].action,
                 .resident = actions[i].resident,
                 .item = layout_named(runtime, item)};
  if (!parse_sources(hook, sources)) return NULL;
  STORE(hook_count, hook_count + 1);
  return hook;
}
