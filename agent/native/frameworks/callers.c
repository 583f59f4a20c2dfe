#include "frameworks/callers.h"

#include "base/map.h"
#include "code/interpreter.h"
#include "wire/channel.h"
#include "wire/pack.h"
#include "wire/session.h"

enum { MAX_METHODS = 256, MAX_REMEMBERED = 1 << 17 };

// Paths are remembered by the modules' addresses, which a later model may reuse. So all are forgotten when
// a model is built, copied or moved to the GPU.
static Map paths;
static u64 era = 1;

u64 callers_era(void) { return era; }

void callers_reset(void) {
  if (paths.used) era++;
  map_clear(&paths, NULL);
}

// The innermost module is first.
static u64 path_of(const char *const *modules, size_t count) {
  u64 key = 0;
  for (size_t i = 0; i < count; i++) key = hash_step(key, interpreter_fingerprint(modules[i]));
  u64 known = map_get(&paths, key | 1);
  if (known) return known - 1;
  if (paths.used > MAX_REMEMBERED) callers_reset();
  Buffer *question = channel_question("module_path", 2);
  pack_array(question, count);
  while (count) pack_int(question, (int64_t)modules[--count]);
  pack_int(question, era);
  Answer answer = channel_ask();
  u64 id = answer_word(&answer);
  map_put(&paths, key | 1, id + 1);  // A path that cannot be read is 0, and is not asked for again.
  return id;
}

static bool builds_modules(const PythonMethod *method) {
  return interpreter_is_named(method, "__init__") || interpreter_is_named(method, "_apply") ||
         interpreter_is_named(method, "deepcopy");
}

static bool is_of_optimizer(const PythonMethod *method) {
  return (interpreter_is_a(method->self, "Optimizer") || interpreter_is_a(method->self, "GradScaler")) &&
         interpreter_takes_self(method);
}

Caller callers_find(const void *oldest) {
  PythonMethod methods[MAX_METHODS];
  const char *modules[MAX_METHODS];
  size_t count = 0, method_count = interpreter_methods(methods, MAX_METHODS, oldest);
  for (const PythonMethod *method = methods; method < methods + method_count; method++) {
    if (interpreter_is_a(method->self, "Module")) {
      if (builds_modules(method)) {
        callers_reset();
        return (Caller){0};
      }
      // What `train(model)` does itself is not the model's work. But it tells who holds a layer that it
      // calls.
      if (count ? modules[count - 1] != method->self : interpreter_takes_self(method))
        modules[count++] = method->self;
    } else if (is_of_optimizer(method)) {
      if (!count) return (Caller){.in_optimizer = true};
      break;  // The optimiser runs the model, through a closure.
    }
  }
  return (Caller){.module = count ? path_of(modules, count) : 0};
}

// A thread's nodes have consecutive numbers, so this holds the latest of them: more than any step has. Each
// entry is a module's number under a tag that tells whose it is.
static u64 nodes[1 << 18];

static u64 *entry_of(u64 thread, u64 number) {
  return &nodes[(number + hash_step(0, thread)) % LENGTH(nodes)];
}
static u64 tag_of(u64 thread, u64 number) {
  return hash_step(hash_step(session_generation, thread), number) >> 32;
}

void callers_note_node(u64 thread, u64 number, u64 module) {
  STORE(*entry_of(thread, number), tag_of(thread, number) << 32 | module);
}

u64 callers_module_of_node(u64 thread, u64 number) {
  u64 entry = LOAD(*entry_of(thread, number));
  return entry >> 32 == tag_of(thread, number) ? entry & UINT32_MAX : 0;
}
