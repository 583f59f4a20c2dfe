#include "code/registry.h"

#include "base/buffer.h"
#include "base/heap.h"
#include "base/map.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Map wrapper_of_binary, wrapper_of_kernel, variable_by_name, name_of_variable;
static Map binary_of_managed, library_of_part;
static Buffer untaken;  // The managed variables that `registry_take_managed` has yet to give.
static bool any_untaken;
static u64 unloads;

void registry_lock(void) { pthread_mutex_lock(&lock); }
void registry_unlock(void) { pthread_mutex_unlock(&lock); }

static u64 get(const Map *map, u64 key) {
  registry_lock();
  u64 value = map_get(map, key);
  registry_unlock();
  return value;
}

static u64 put(Map *map, u64 key, u64 value) {
  registry_lock();
  u64 old = map_put(map, key, value);
  registry_unlock();
  return old;
}

static u64 variable_key(u64 wrapper, const char *name) {
  return hash_step(wrapper, hiptrace_digest_region(name, strlen(name)).high) | 1;
}

u64 registry_wrapper_of(u64 kernel_handle) { return get(&wrapper_of_kernel, kernel_handle); }
u64 registry_image_of(u64 binary) { return get(&wrapper_of_binary, binary); }
u64 registry_variable_named(u64 wrapper, const char *name) {
  return get(&variable_by_name, variable_key(wrapper, name));
}
const char *registry_name_of(u64 host_variable) {
  return (const char *)get(&name_of_variable, host_variable);
}
u64 registry_unloads(void) { return LOAD(unloads); }
bool registry_is_managed(u64 host_variable) { return get(&binary_of_managed, host_variable); }

// Needs the registry's lock.
static u64 take_at(size_t index) {
  u64 host_variable = ITEMS(untaken, u64)[index];
  buffer_splice(&untaken, index * sizeof(u64), sizeof(u64), NULL, 0);
  STORE(any_untaken, untaken.size != 0);
  return host_variable;
}

u64 registry_take_managed(void) {
  if (!LOAD(any_untaken)) return 0;
  registry_lock();
  u64 taken = 0;
  for (size_t i = COUNT(untaken, u64); !taken && i--;)
    if (word_at(ITEMS(untaken, void *)[i])) taken = take_at(i);
  registry_unlock();
  return taken;
}

void registry_add_binary(u64 binary, u64 wrapper) {
  put(&wrapper_of_binary, binary, wrapper);
  put(&library_of_part, binary, 0);  // An unloaded library's part may have had that handle.
}

void registry_add_part(u64 part, u64 library) { put(&library_of_part, part, library); }

u64 registry_whole_of(u64 binary) {
  u64 library = get(&library_of_part, binary);
  return library ? library : binary;
}

void registry_add_kernel(u64 binary, u64 kernel_handle) {
  put(&wrapper_of_kernel, kernel_handle, get(&wrapper_of_binary, binary));
}

void registry_add_variable(u64 binary, u64 host_variable, const char *name) {
  put(&binary_of_managed, host_variable, 0);  // An unloaded library may have had one there.
  if (!name) return;
  put(&variable_by_name, variable_key(get(&wrapper_of_binary, binary), name), host_variable);
  free((void *)put(&name_of_variable, host_variable, (u64)duplicate_text(name)));
}

void registry_mark_managed(u64 binary, u64 host_variable) {
  registry_lock();
  map_put(&binary_of_managed, host_variable, binary);
  *APPEND(untaken, u64) = host_variable;
  STORE(any_untaken, true);
  registry_unlock();
}

void registry_remove_binary(u64 binary) {
  registry_lock();
  for (size_t i = COUNT(untaken, u64); i--;)
    if (map_get(&binary_of_managed, ITEMS(untaken, u64)[i]) == binary) take_at(i);
  registry_unlock();
  __atomic_add_fetch(&unloads, 1, __ATOMIC_RELEASE);
}
