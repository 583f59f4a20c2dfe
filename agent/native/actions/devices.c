// The actions that destroy a device's context, and with it all that the agent has made there.
#include "actions/actions.h"
#include "base/lock.h"
#include "capture/waiting.h"
#include "capture/workspace.h"
#include "code/kernels.h"
#include "graphs/branches.h"
#include "memory/blocks.h"
#include "ops/held.h"
#include "runtime/guard.h"

static void forget_device_state(bool with_all_memory) {
  global_lock();
  workspaces_forget();
  branches_forget();
  if (with_all_memory) blocks_forget_all();
  kernels_forget_module(0);
  waiting_reset();
  global_unlock();
}

// Other devices keep their memory, and pointer tables may still point to it.
u64 on_reset_device(Call *call) {
  held_flush();
  forget_device_state(false);
  u64 result = call_real(call);
  global_lock();
  if ((int)result == 0) blocks_forget_unconfirmed(call->runtime);
  global_unlock();
  return result;
}

u64 on_destroy_context(Call *call) {
  held_flush();
  forget_device_state(true);
  return call_real(call);
}

// The last release of a CUDA context destroys it.
u64 on_release_device(Call *call) {
  unsigned flags = 0;
  int active = 0;
  held_flush();
  u64 result = call_real(call);
  if (RUN(call->runtime, CONTEXT_STATE, call->field.value, AT(flags), AT(active)) || !active)
    forget_device_state(true);
  return result;
}
