// The actions that destroy a device's context, and with it all that the agent has made there.
#include "actions/actions.h"
#include "base/lock.h"
#include "capture/cells.h"
#include "capture/loans.h"
#include "capture/waiting.h"
#include "capture/workspace.h"
#include "code/kernels.h"
#include "graphs/branches.h"
#include "memory/blocks.h"
#include "ops/held.h"
#include "runtime/guard.h"

static void forget_device_state(void) {
  global_lock();
  workspaces_forget();
  branches_forget();
  kernels_forget_handles();
  waiting_reset();
  loans_reset();
  global_unlock();
}

// Other contexts keep their memory, and pointer tables may still point to it.
static void forget_destroyed_memory(Runtime *runtime) {
  global_lock();
  blocks_remove_if(runtime, block_is_unconfirmed);
  global_unlock();
}

u64 on_destroy_context(Call *call) {
  cells_settle_all();
  held_flush();
  forget_device_state();
  u64 result = call_real(call);
  if ((int)result == 0) forget_destroyed_memory(call->runtime);
  return result;
}

// The last release of a CUDA context destroys it.
u64 on_release_device(Call *call) {
  unsigned flags = 0;
  int active = 0;
  cells_settle_all();
  held_flush();
  u64 result = call_real(call);
  if (RUN(call->runtime, CONTEXT_STATE, call->field.value, AT(flags), AT(active)) || !active) {
    forget_device_state();
    if ((int)result == 0) forget_destroyed_memory(call->runtime);
  }
  return result;
}
