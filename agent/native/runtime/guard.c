#include "runtime/guard.h"

#include "base/system.h"
#include "runtime/handlers.h"
#include "wire/channel.h"

enum { CAPTURE_MODE_RELAXED = 2 };

__thread bool inside_agent;

static __thread struct {
  Runtime *entered;   // NULL while the guard is closed.
  bool error_unread;  // The program has an error that it has yet to fetch.
  bool failed;        // One of our calls has.
  bool for_program;   // Calls are made in the program's place, so it is to see their errors.
  bool silenced;      // The program's call has failed, so we make no more.
  bool relaxed;
  int capture_mode;  // The thread's own, while it is relaxed.
} guard;

static u64 invoke(void *address, const u64 *a) {
  u64 (*function)(u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64) = address;
  if (!function) return STATUS_UNAVAILABLE;
  return function(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11]);
}

#define INVOKE(runtime, service, ...) \
  status_of(invoke((runtime)->services[service], (const u64[12]){__VA_ARGS__}))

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
  if (runtime->platform->on_hsa) handlers_expect();
  guard.entered = runtime;
  guard.failed = false;
  guard.error_unread = INVOKE(runtime, PEEK_ERROR, 0) > 0;
  // In any other mode, our waits and allocations would invalidate a stream capture that is open elsewhere.
  guard.capture_mode = CAPTURE_MODE_RELAXED;
  guard.relaxed = channel && channel->capture != CAPTURE_CALLS &&
                  INVOKE(runtime, EXCHANGE_CAPTURE_MODE, AT(guard.capture_mode)) == 0;
}

void guard_before_program_call(void) {
  close_guard();
  guard.for_program = true;
}

void guard_after_program_call(int status) {
  guard.for_program = false;
  guard.silenced = status != 0;
}

void guard_leave(void) {
  close_guard();
  guard.silenced = false;
}

static u64 call_guarded(Runtime *runtime, void *function, const u64 *arguments) {
  if (guard.silenced) return STATUS_UNAVAILABLE;
  open_guard(runtime);
  u64 result = invoke(function, arguments);
  guard.failed |= (int)result != 0;
  return result;
}

u64 runtime_call(Runtime *runtime, Service service, const u64 *arguments) {
  return call_guarded(runtime, runtime->services[service], arguments);
}

const char *runtime_text(Runtime *runtime, Service service, u64 argument) {
  if (guard.silenced || !runtime->services[service]) return NULL;
  return (const char *)runtime_call(runtime, service, (const u64[12]){argument});
}

// One call on a thread of its own, whose last error nobody reads.
typedef struct {
  Runtime *runtime;
  void *function;
  const u64 *arguments;
  int device;
  u64 result;
} Errand;

static void *run_errand(void *argument) {
  Errand *errand = argument;
  inside_agent = true;
  INVOKE(errand->runtime, SET_DEVICE, errand->device);
  INVOKE(errand->runtime, EXCHANGE_CAPTURE_MODE, AT((int){CAPTURE_MODE_RELAXED}));
  errand->result = invoke(errand->function, errand->arguments);
  return NULL;
}

u64 runtime_probe(Runtime *runtime, void *function, const u64 *arguments) {
  if (guard.silenced || !function) return STATUS_UNAVAILABLE;
  open_guard(runtime);
  if (!guard.error_unread) return call_guarded(runtime, function, arguments);
  Errand errand = {runtime, function, arguments, 0, STATUS_UNAVAILABLE};
  INVOKE(runtime, GET_DEVICE, AT(errand.device));
  pthread_t thread;
  if (start_thread(&thread, run_errand, &errand)) pthread_join(thread, NULL);
  return errand.result;
}

typedef struct {
  Runtime *runtime;
  u64 context;
  int device;
  void (*job)(void *), *argument;
} Aside;

static void *run_aside(void *argument) {
  const Aside *aside = argument;
  Runtime *runtime = aside->runtime;
  inside_agent = true;
  if (!INVOKE(runtime, SET_DEVICE, aside->device) || !INVOKE(runtime, SET_CONTEXT, aside->context))
    aside->job(aside->argument);
  guard_leave();
  return NULL;
}

void runtime_run_aside(Runtime *runtime, u64 context, int device, void (*job)(void *), void *argument) {
  Aside aside = {runtime, context, device, job, argument};
  pthread_t thread;
  if (start_thread(&thread, run_aside, &aside)) pthread_join(thread, NULL);
}
