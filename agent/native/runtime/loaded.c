#include "runtime/loaded.h"

#include <dlfcn.h>
#include <unistd.h>

#include "base/heap.h"
#include "base/lock.h"
#include "runtime/cuda.h"
#include "runtime/guard.h"
#include "runtime/hip.h"
#include "wire/channel.h"
#include "wire/pack.h"
#include "wire/session.h"

static Runtime *runtimes;

// The environment as it is now, since a launcher may set the rank after its fork. The recorder keeps only a
// few variables.
static void pack_environment(Buffer *question) {
  Buffer all = {0};
  for (char **entry = environ; entry && *entry && all.size < MAILBOX_BYTES / 2; entry++)
    buffer_add(&all, *entry, strlen(*entry) + 1);
  pack_blob(question, all.size ? all.bytes : "", least(all.size, MAILBOX_BYTES / 2));
  buffer_free(&all);
}

void runtime_introduce(Runtime *runtime) {
  if (LOAD(runtime->introduced_in) == LOAD(session_generation)) return;
  // We keep its functions and handles, so it must outlive a dlclose.
  if (!LOAD(runtime->pin)) STORE(runtime->pin, dlopen(runtime->path, RTLD_LAZY | RTLD_NOLOAD));
  int version = 0;
  RUN(runtime, VERSION, AT(version));
  global_lock();
  if (runtime->introduced_in != session_generation) {
    runtime->version = version;
    Buffer *question = channel_question("runtime", 4);
    pack_text(question, runtime->platform->name);
    pack_text(question, runtime->path);
    pack_int(question, version);
    pack_environment(question);
    channel_ask();
    STORE(runtime->introduced_in, session_generation);
  }
  global_unlock();
}

void runtime_describe_device(Runtime *runtime, int device) {
  if (device < 0 || device >= MAX_DEVICES || runtime->described_devices >> device & 1) return;
  char name[256] = "", architecture[256] = "";
  int wave_size = 0, unified = 0;
  if (RUN(runtime, DEVICE_ATTRIBUTE, AT(wave_size), runtime->platform->wave_size_attribute, device)) return;
  RUN(runtime, DEVICE_NAME, (u64)name, sizeof name - 1, device);
  runtime->platform->architecture(runtime, device, architecture, sizeof architecture);
  ASK(runtime, DEVICE_ATTRIBUTE, AT(unified), runtime->platform->host_access_attribute, device);
  runtime->unified_devices |= (u64)(unified != 0) << device;
  runtime->described_devices |= 1ULL << device;
  Buffer *question = channel_question("device", 4);
  pack_int(question, device);
  pack_text(question, name);
  pack_text(question, architecture);
  pack_int(question, wave_size);
  channel_ask();
}

void runtimes_reset(void) {
  for (Runtime *runtime = LOAD(runtimes); runtime; runtime = runtime->next) runtime->described_devices = 0;
}

// script.js calls the rest as a runtime is loaded: it adds it, then looks up each service by name.
#define SERVICE_NAMES(id, hip, cuda) {hip, cuda},
static const char *const service_names[][2] = {SERVICES(SERVICE_NAMES)};

EXPORTED Runtime *hiptrace_add_runtime(const char *platform, const char *path) {
  Runtime *runtime = allocate_zeroed(sizeof *runtime);
  runtime->platform = strcmp(platform, cuda_platform.name) ? &hip_platform : &cuda_platform;
  runtime->path = duplicate_text(path);
  runtime->next = runtimes;
  STORE(runtimes, runtime);
  return runtime;
}

// NULL past the last service.
EXPORTED const char *hiptrace_service_name(const Runtime *runtime, int service) {
  return service < SERVICE_COUNT ? service_names[service][runtime->platform == &cuda_platform] : NULL;
}

EXPORTED void hiptrace_provide_service(Runtime *runtime, int service, void *function) {
  runtime->services[service] = function;
}
