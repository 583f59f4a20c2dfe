// Calls the runtime without the program noticing.
//
// The hazard is HIP's last error, which each thread has and nobody can set. Up to HIP 6 every call overwrites
// it; from HIP 7 only failures do. So our calls come either before the program's or after its success, and we
// clear our own failures. While the program has an error that it has not read, clearing ours would clear that
// too, so calls that may fail are then made on another thread.
#pragma once

#include "runtime/runtime.h"

// Set while this thread is in a hook, and in our own threads that call the runtime. A hooked call that is
// made then is ours or the runtime's own, and is only forwarded.
extern __thread bool inside_agent;

// Each calls a service with up to 12 words, and returns its status. ASK is for a call that fails now and
// then.
#define RUN(runtime, service, ...) status_of(runtime_call(runtime, service, (const u64[12]){__VA_ARGS__}))
#define ASK(runtime, service, ...) \
  status_of(runtime_probe(runtime, (runtime)->services[service], (const u64[12]){__VA_ARGS__}))
#define AT(place) ((u64)(&(place)))

static inline int status_of(u64 result) { return (int)result; }
u64 runtime_call(Runtime *runtime, Service service, const u64 *arguments);
u64 runtime_probe(Runtime *runtime, void *function, const u64 *arguments);
const char *runtime_text(Runtime *runtime, Service service,
                         u64 argument);  // For a service that returns text.

// Runs `job` on a thread of its own, in that context, and waits for it. So it works where this thread has
// another context or none, and at exit, when the runtime's thread-local state is gone.
void runtime_run_aside(Runtime *runtime, u64 context, int device, void (*job)(void *), void *argument);

// These bracket a call whose error the program is meant to see. If it fails, all our calls give
// STATUS_UNAVAILABLE until `guard_leave`.
void guard_before_program_call(void);
void guard_after_program_call(int status);
void guard_leave(void);  // As the hook returns.
