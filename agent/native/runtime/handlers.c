#include "runtime/handlers.h"

#include "base/clock.h"
#include "runtime/hooks.h"

// The thread also runs the program's host functions, and one of those may never return.
static const u64 PATIENCE = 5000 * MILLISECOND;

static bool expected, registered_exit;
static u64 rounds_asked, rounds_done;

void handlers_expect(void) {
  if (LOAD(expected)) return;
  STORE(expected, true);
  // Registered after HIP's destructors, so it runs before them.
  if (!__atomic_exchange_n(&registered_exit, true, __ATOMIC_ACQ_REL)) atexit(handlers_outwait);
}

static void end_round(void *unused) {
  (void)unused;
  __atomic_add_fetch(&rounds_done, 1, __ATOMIC_RELEASE);
}

// In each round the thread runs the handlers that are due, takes in new ones, and then calls plain functions.
static bool await_round(const Hook *hook) {
  int (*call_on_event_thread)(void (*)(void *), void *) = hook->real;
  if (LOAD(rounds_done) < LOAD(rounds_asked) || call_on_event_thread(end_round, NULL)) return false;
  u64 goal = __atomic_add_fetch(&rounds_asked, 1, __ATOMIC_ACQ_REL);
  for (Pacer pacer = {0}; LOAD(rounds_done) < goal;)
    if (pace(&pacer) > PATIENCE) return false;
  return true;
}

void handlers_outwait(void) {
  if (!__atomic_exchange_n(&expected, false, __ATOMIC_ACQ_REL)) return;
  const Hook *hook = layout_named(NULL, "hsa_amd_async_function");
  // The first round may only take in the newest handlers. The second runs them.
  if (hook && await_round(hook)) await_round(hook);
}

void handlers_forget(void) { expected = false; }
