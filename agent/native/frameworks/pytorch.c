#include "frameworks/pytorch.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/heap.h"
#include "base/lock.h"
#include "base/system.h"
#include "code/interpreter.h"
#include "frameworks/ranges.h"
#include "frameworks/types.h"
#include "wire/pack.h"
#include "wire/session.h"

// From PyTorch's stable C interface. Each gives one fact about a tensor, and returns 0 if it could.
typedef enum {
  GET_ADDRESS,
  GET_TYPE,
  GET_RANK,
  GET_SHAPE,
  GET_STRIDES,
  GET_OFFSET,
  GET_SIZE,
  GETTERS
} Getter;
static const char *const getter_names[GETTERS] = {
    "aoti_torch_get_data_ptr",    "aoti_torch_get_dtype",   "aoti_torch_get_dim",
    "aoti_torch_get_sizes",       "aoti_torch_get_strides", "aoti_torch_get_storage_offset",
    "aoti_torch_get_storage_size"};
static int32_t (*getters[GETTERS])(void *tensor, void *fact);

static bool loaded, has_getters;
static Observe *observe;
static u64 sought_in, met_in;  // Generations.

bool pytorch_is_loaded(void) { return LOAD(loaded); }
bool pytorch_is_observed(void) { return LOAD(observe); }

bool pytorch_is_watchdog_thread(void) {
  char name[16] = "";
  return prctl(PR_GET_NAME, name) == 0 && !strcmp(name, "pt_nccl_watchdg");
}

static int copy_path_if_torch(struct dl_phdr_info *binary, size_t size, void *path) {
  (void)size;
  const char *slash = strrchr(binary->dlpi_name, '/');
  if (!slash || strcmp(slash, "/libtorch_cpu.so")) return 0;
  *(char **)path = duplicate_text(binary->dlpi_name);
  return 1;
}

static void find_getters(const char *path) {
  void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
  bool all = library;
  for (Getter getter = 0; all && getter < GETTERS; getter++)
    all = (getters[getter] = dlsym(library, getter_names[getter])) != NULL;
  STORE(has_getters, all);
}

// From memory, since the recorder's cache may be closed to this process. Gives the reason if it fails.
static const char *load_observer(const char *image, size_t size) {
  // A name that starts with "hiptrace" would pass for the channel in the memory map of a forked child.
  int file = memfd_create("pytorch-observer", MFD_CLOEXEC);
  if (file < 0) return "no file could be made in memory";
  // The loader remembers the name. So it is spelt as the program would not, which may reuse the number.
  char path[64];
  snprintf(path, sizeof path, "/proc/self/fd/../fd/%d", file);
  void *library = write(file, image, size) == (ssize_t)size ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
  close(file);
  STORE(observe, (Observe *)(library ? dlsym(library, "hiptrace_observe") : NULL));
  return observe ? NULL : dlerror() ?: "it could not be written to memory";
}

static void introduce(const char *path) {
  if (!LOAD(has_getters)) find_getters(path);
  STORE(loaded, true);
  global_lock();
  Buffer *question = channel_question("pytorch", 4);
  pack_text(question, path);
  pack_int(question, interpreter_release());
  pack_int(question, has_getters);
  pack_int(question, observe != NULL);
  Answer answer = channel_ask();
  size_t size;
  char *image = answer_copy(&answer, &size);
  global_unlock();
  const char *failure = size ? load_observer(image, size) : NULL;
  free(image);
  global_lock();
  if (observe) ranges_listen(observe);
  if (failure) {
    pack_text(channel_question("unobserved", 1), failure);
    channel_ask();
  }
  global_unlock();
}

static void seek(void) {
  u64 generation = session_generation;
  STORE(sought_in, generation);
  char *path = NULL;
  dl_iterate_phdr(copy_path_if_torch, &path);
  if (path && __atomic_exchange_n(&met_in, generation, __ATOMIC_ACQ_REL) != generation) introduce(path);
  free(path);
  dlerror();
}

void pytorch_meet(void) {
  if (LOAD(sought_in) != session_generation) seek();
}

// Asking for a tensor's address counts as a write: a lazy clone would be copied, and a fake tensor would
// warn. So only new tensors are asked. The address is the first member of the StorageImpl, which is the first
// of the TensorImpl, and a new tensor shows whether that holds in this release.
enum { FIRST_MEMBER = 16 };
static bool storages_are_readable;

static bool holds_address(const void *tensor, u64 address) {
  u64 storage, data;
  return read_safely(&storage, word_at(tensor) + FIRST_MEMBER, sizeof storage) &&
         read_safely(&data, storage + FIRST_MEMBER, sizeof data) && data == address;
}

// 0 if it has no data, or that cannot be told.
static u64 storage_address_of(void *tensor, bool is_new) {
  u64 address = 0;
  if (is_new) {
    if (getters[GET_ADDRESS](tensor, &address)) return 0;
    if (address && !LOAD(storages_are_readable)) STORE(storages_are_readable, holds_address(tensor, address));
  } else if (LOAD(storages_are_readable)) {
    u64 storage = word_at((const char *)word_at(tensor) + FIRST_MEMBER);
    address = storage ? word_at((const char *)storage + FIRST_MEMBER) : 0;
  }
  return address;
}

void pytorch_note_tensor(void *tensor, bool is_new) {
  if (LOAD(met_in) != session_generation) seek();  // It may have been loaded since the first look.
  if (!LOAD(has_getters) || channel->capture == CAPTURE_CALLS) return;
  ObservedTensor seen = {.storage = storage_address_of(tensor, is_new)};
  if (!seen.storage) return;
  u64 offset;
  void *const facts[GETTERS] = {[GET_TYPE] = &seen.type, &seen.rank, &seen.shape,
                                &seen.strides,           &offset,    &seen.storage_size};
  for (Getter getter = GET_TYPE; getter < GETTERS; getter++)
    if (getters[getter](tensor, facts[getter])) return;
  if (offset && !tensor_type(seen.type)->size) return;
  seen.address = seen.storage + offset * tensor_type(seen.type)->size;
  Strided strided = strided_from(&seen);
  global_lock();
  if (is_new)
    layouts_note_new(&strided);
  else
    layouts_note_view(&strided, true);
  global_unlock();
}
