#include "runtime/runtime.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include "base/heap.h"
#include "base/lock.h"
#include "base/system.h"
#include "capture/waiting.h"
#include "wire/channel.h"
#include "wire/pack.h"
#include "wire/session.h"

enum { CAPTURE_MODE_RELAXED = 2, INVALID_VALUE = 1, MAX_PARAMETERS = 8192 };

static Runtime *runtimes;

// HIP keeps a last error for each thread and offers no way to set it. Up to HIP 6 every call
// overwrites it; from HIP 7 only failures do. So our calls come either before the program's, or
// after its success; our failures are cleared; and while one of its errors is pending, calls that
// may fail are made on another thread.
static __thread struct {
  Runtime *entered;
  bool error_unread;  // The program's.
  bool failed;        // One of our calls.
  bool for_program;   // Calls are made in its place, so it is to see their errors.
  bool silenced;      // Its call has failed, so we make no more.
  bool relaxed;
  int capture_mode;  // The thread's own, while it is relaxed.
} guard;

static u64 invoke(const Runtime *runtime, Service service, const u64 *a) {
  u64 (*function)(u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64) = runtime->services[service];
  if (!function) return STATUS_UNAVAILABLE;
  return function(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11]);
}

#define INVOKE(runtime, service, ...) status_of(invoke(runtime, service, (const u64[12]){__VA_ARGS__}))

static void close_guard(void) {
  Runtime *runtime = guard.entered;
  if (!runtime) return;
  if (guard.relaxed) INVOKE(runtime, EXCHANGE_CAPTURE_MODE, AT(guard.capture_mode));
  if (guard.failed && !guard.error_unread) INVOKE(runtime, CLEAR_ERROR, 0);
  guard.entered = NULL;
}

static void open_guard(Runtime *runtime) {
  if (guard.entered == runtime || guard.for_program) return;
  close_guard();
  guard.entered = runtime;
  guard.failed = false;
  guard.error_unread = INVOKE(runtime, PEEK_ERROR, 0) > 0;
  // In any other mode, our waits and allocations would invalidate a capture on another stream.
  guard.capture_mode = CAPTURE_MODE_RELAXED;
  guard.relaxed = channel && channel->capture != CAPTURE_CALLS &&
                  INVOKE(runtime, EXCHANGE_CAPTURE_MODE, AT(guard.capture_mode)) == 0;
}

void program_call_begin(void) {
  close_guard();
  guard.for_program = true;
  waiting_note_program_call(true);
}

void program_call_end(int status) {
  waiting_note_program_call(false);
  guard.for_program = false;
  guard.silenced = status != 0;
}

void runtime_leave(void) {
  close_guard();
  guard.silenced = false;
}

u64 runtime_call(Runtime *runtime, Service service, const u64 *arguments) {
  if (guard.silenced) return STATUS_UNAVAILABLE;
  open_guard(runtime);
  u64 result = invoke(runtime, service, arguments);
  guard.failed |= (int)result != 0;
  return result;
}

const char *runtime_text(Runtime *runtime, Service service, u64 argument) {
  if (guard.silenced || !runtime->services[service]) return NULL;
  return (const char *)runtime_call(runtime, service, (const u64[12]){argument});
}

typedef struct {
  Runtime *runtime;
  Service service;
  const u64 *arguments;
  int device;
  u64 result;
} Errand;

static void *run_errand(void *argument) {
  Errand *errand = argument;
  hooks_ignore_thread();
  INVOKE(errand->runtime, SET_DEVICE, errand->device);
  INVOKE(errand->runtime, EXCHANGE_CAPTURE_MODE, AT((int){CAPTURE_MODE_RELAXED}));
  errand->result = invoke(errand->runtime, errand->service, errand->arguments);
  return NULL;
}

u64 runtime_probe(Runtime *runtime, Service service, const u64 *arguments) {
  if (guard.silenced || !runtime->services[service]) return STATUS_UNAVAILABLE;
  open_guard(runtime);
  if (!guard.error_unread) return runtime_call(runtime, service, arguments);
  Errand errand = {runtime, service, arguments, 0, STATUS_UNAVAILABLE};
  INVOKE(runtime, GET_DEVICE, AT(errand.device));
  pthread_t thread;
  if (start_thread(&thread, run_errand, &errand)) pthread_join(thread, NULL);
  return errand.result;
}

// As it is now, since launchers set a rank after the fork. The recorder keeps only a few variables.
static void pack_environment(Buffer *question) {
  Buffer all = {0};
  for (char **entry = environ; entry && *entry && all.size < MAILBOX_BYTES / 2; entry++)
    buffer_add(&all, *entry, strlen(*entry) + 1);
  pack_blob(question, all.size ? all.bytes : "", least(all.size, MAILBOX_BYTES / 2));
  buffer_free(&all);
}

void runtime_introduce(Runtime *runtime) {
  if (LOAD(runtime->introduced_in) == LOAD(session_generation)) return;
  // Our tables and threads refer to it, so it must outlive a dlclose.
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

int runtime_current_device(Runtime *runtime) {
  int device = 0;
  runtime->platform->context(runtime, 0, &device);
  return device;
}

void runtime_describe_device(Runtime *runtime, int device) {
  if (device < 0 || device >= MAX_DEVICES || runtime->described_devices >> device & 1) return;
  char name[256] = "", architecture[256] = "";
  int wave_size = 0;
  if (RUN(runtime, DEVICE_ATTRIBUTE, AT(wave_size), runtime->platform->wave_size_attribute, device)) return;
  RUN(runtime, DEVICE_NAME, (u64)name, sizeof name - 1, device);
  runtime->platform->architecture(runtime, device, architecture, sizeof architecture);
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

int runtime_set(Runtime *runtime, u64 address, u64 value, u64 element, u64 size, u64 stream) {
  return RUN(runtime,
             element == 4   ? SET_32
             : element == 2 ? SET_16
                            : SET_8,
             address, value, size / element, stream);
}

bool runtime_read_layout(Runtime *runtime, Service service, u64 handle, Buffer *parameters) {
  int status = 0;
  for (u64 index = 0; status == 0 && index < MAX_PARAMETERS; index++) {
    size_t offset = 0, size = 0;
    status = ASK(runtime, service, handle, index, AT(offset), AT(size));
    if (status == 0) *APPEND(*parameters, Parameter) = (Parameter){offset, size, false};
  }
  return status == INVALID_VALUE;  // Past the last one.
}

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

// HIP's streams share a few hardware queues for each priority, and kernels in one queue cannot wait for each
// other. Ours take the priority that programs use least. CUDA's function ignores the last argument.
int runtime_create_stream(Runtime *runtime, u64 *stream) {
  enum { LOW_PRIORITY = 1 };
  return ASK(runtime, STREAM_CREATE, (u64)stream, STREAM_NON_BLOCKING, LOW_PRIORITY);
}

bool is_non_blocking(Runtime *runtime, u64 stream) {
  unsigned flags = 0;
  return stream > STREAM_PER_THREAD && RUN(runtime, STREAM_FLAGS, stream, AT(flags)) == 0 &&
         flags & STREAM_NON_BLOCKING;
}
