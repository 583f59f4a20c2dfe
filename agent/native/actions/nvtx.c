// NVTX ranges. NVTX 3 lives in headers, so there is nothing to hook: each binary's copy loads the library
// that NVTX_INJECTION64_PATH names, and lets it fill a table of callbacks. `record` names the agent there.
// The older libnvToolsExt does the same. The numbers and layouts below are NVTX's stable interface to tools.
//
// These run in constructors and inside the runtime too, so only `start` and `end` take the lock.
#include <wchar.h>

#include "actions/lifecycle.h"
#include "base/lock.h"
#include "code/markers.h"

enum { CALLBACKS_TABLE = 1, MODULE_CORE = 1, MODULE_CORE2 = 5 };
enum { MESSAGE_ASCII = 1, MESSAGE_WIDE = 2, MESSAGE_REGISTERED = 3 };
enum { NO_TRACKING = -2 };  // What a push and a pop return when no tool is there.
enum { MAX_NAMES = 1 << 16, MAX_PROBES = 64 };

typedef void (*Callback)(void);

typedef struct {
  size_t size;
  int (*module_table)(int module, Callback ***slots, unsigned *last);
} CallbacksTable;

typedef struct {
  uint16_t version, size;
  uint32_t category, color_type, color, payload_type, reserved;
  u64 payload;
  uint32_t message_type;
  const void *message;
} Attributes;

typedef struct {
  char text[MARKER_BYTES];
} Name;

static Name from_ascii(const char *text) {
  Name name = {0};
  if (text) memcpy(name.text, text, strnlen(text, sizeof name.text - 1));
  return name;
}

// As UTF-8, whatever the program's locale.
static Name from_wide(const wchar_t *text) {
  static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
  Name name = {0};
  for (char *end = name.text; text && *text && end + 4 < name.text + sizeof name.text; text++) {
    uint32_t code = *text & 0x1fffff;
    int tail = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *end++ = leads[tail] | code >> 6 * tail;
    while (tail--) *end++ = 0x80 | (code >> 6 * tail & 0x3f);
  }
  return name;
}

// The names of domains and of registered strings, each kept once and for good. A handle is a slot's address.
static char *names[MAX_NAMES];

// NULL if there is no room, which is also what a program gets when no tool is there.
static void *handle_for(Name name) {
  u64 hash = 0;
  for (const char *next = name.text; *next; next++) hash = hash_step(hash, *next);
  char *copy = strdup(name.text);
  for (size_t probe = 0; copy && probe < MAX_PROBES; probe++) {
    char **slot = &names[((hash >> 32) + probe) % MAX_NAMES], *held = NULL;
    if (__atomic_compare_exchange_n(slot, &held, copy, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
      return slot;
    if (strcmp(held, copy)) continue;
    free(copy);
    return slot;
  }
  free(copy);
  return NULL;
}

// The handle may be another tool's, so it is never followed.
static Name from_handle(const void *handle) {
  size_t index = ((uintptr_t)handle - (uintptr_t)names) / sizeof *names;
  return from_ascii(index < MAX_NAMES ? LOAD(names[index]) : NULL);
}

static Name from_attributes(const Attributes *attributes) {
  uint32_t type = attributes && attributes->size >= sizeof *attributes ? attributes->message_type : 0;
  if (type == MESSAGE_WIDE) return from_wide(attributes->message);
  if (type == MESSAGE_REGISTERED) return from_handle(attributes->message);
  return from_ascii(type == MESSAGE_ASCII ? attributes->message : NULL);
}

static int push(const void *domain, Name name) {
  markers_push((u64)domain, name.text);
  return NO_TRACKING;
}

static int domain_pop(const void *domain) {
  markers_pop((u64)domain);
  return NO_TRACKING;
}

static u64 start(Name name) {
  static u64 last_id = 1ull << 62;  // Far from ROCTx's, which count from 0.
  if (global_lock_is_mine()) return 0;
  global_lock();
  u64 id = ++last_id;
  markers_start(id, name.text);
  global_unlock();
  return id;
}

static void end(u64 id) {
  if (!id || global_lock_is_mine()) return;
  global_lock();
  markers_stop(id);
  global_unlock();
}

#define UNUSED __attribute__((unused))
static int push_ascii(const char *text) { return push(NULL, from_ascii(text)); }
static int push_wide(const wchar_t *text) { return push(NULL, from_wide(text)); }
static int push_ex(const Attributes *range) { return push(NULL, from_attributes(range)); }
static int domain_push(void *domain, const Attributes *range) { return push(domain, from_attributes(range)); }
static int pop(void) { return domain_pop(NULL); }
static u64 start_ascii(const char *text) { return start(from_ascii(text)); }
static u64 start_wide(const wchar_t *text) { return start(from_wide(text)); }
static u64 start_ex(const Attributes *range) { return start(from_attributes(range)); }
static u64 domain_start(UNUSED void *domain, const Attributes *range) { return start_ex(range); }
static void domain_end(UNUSED void *domain, u64 id) { end(id); }
static void *create_ascii(const char *text) { return handle_for(from_ascii(text)); }
static void *create_wide(const wchar_t *text) { return handle_for(from_wide(text)); }
static void *register_ascii(UNUSED void *domain, const char *text) { return create_ascii(text); }
static void *register_wide(UNUSED void *domain, const wchar_t *text) { return create_wide(text); }

// By NVTX's callback ids. It turns the calls that are left out into no-ops.
static const Callback core[] = {
    [4] = (Callback)start_ex, [5] = (Callback)start_ascii, [6] = (Callback)start_wide, [7] = (Callback)end,
    [8] = (Callback)push_ex,  [9] = (Callback)push_ascii,  [10] = (Callback)push_wide, [11] = (Callback)pop};
static const Callback core2[] = {[2] = (Callback)domain_start,    [3] = (Callback)domain_end,
                                 [4] = (Callback)domain_push,     [5] = (Callback)domain_pop,
                                 [10] = (Callback)register_ascii, [11] = (Callback)register_wide,
                                 [12] = (Callback)create_ascii,   [13] = (Callback)create_wide};

static void install(const CallbacksTable *table, int module, const Callback *callbacks, size_t count) {
  Callback **slots;
  unsigned last;
  if (!table->module_table(module, &slots, &last)) return;
  for (size_t id = 0; id < count && id <= last; id++)
    if (callbacks[id] && slots[id]) *slots[id] = callbacks[id];
}

// A child that inherited the variable but got no agent loads us here. On 0, NVTX goes on as with no tool.
EXPORTED int InitializeInjectionNvtx2(const void *(*export_table)(uint32_t id)) {
  const CallbacksTable *table = started_by_record() ? export_table(CALLBACKS_TABLE) : NULL;
  if (!table || table->size < sizeof *table) return 0;
  install(table, MODULE_CORE, core, LENGTH(core));
  install(table, MODULE_CORE2, core2, LENGTH(core2));
  return 1;
}
