// The actions for ROCTx ranges.
#include "actions/actions.h"
#include "base/lock.h"
#include "code/markers.h"

static const u64 ROCTX_DOMAIN = 1;  // NVTX's are 0 and addresses.

u64 on_push_range(Call *call) {
  markers_push(ROCTX_DOMAIN, (const char *)call->field.name);
  return call_real(call);
}

u64 on_pop_range(Call *call) {
  markers_pop(ROCTX_DOMAIN);
  return call_real(call);
}

u64 on_start_range(Call *call) {
  u64 id = call_real(call);
  global_lock();
  markers_start(id, (const char *)call->field.name);
  global_unlock();
  return id;
}

u64 on_stop_range(Call *call) {
  global_lock();
  markers_stop(call->field.value);
  global_unlock();
  return call_real(call);
}
