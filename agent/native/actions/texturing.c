// The actions for textures and surfaces.
#include "actions/actions.h"
#include "actions/lifecycle.h"
#include "base/lock.h"
#include "memory/blind_spots.h"
#include "memory/textures.h"
#include "runtime/helpers.h"

enum { OVER_LINEAR_MEMORY = 2, OVER_PITCHED_MEMORY = 3 };  // The vendors' types of resource.

static u64 create(Call *call, BlindSpot kind) {
  join_if_recording();
  int device = runtime_current_device(call->runtime);
  u64 result = call_real(call);
  if ((int)result) return result;
  const Fields *f = &call->field;
  u64 handle = f->out ? word_at((const void *)f->out) : 0;  // A texture reference has none.
  bool linear = f->kind == OVER_LINEAR_MEMORY || f->kind == OVER_PITCHED_MEMORY;
  global_lock();
  if (kind == BLIND_SURFACE)
    surface_set(handle, device, true);
  else
    texture_set(handle, device, linear ? f->address : 0);
  blind_spot_report(kind, NULL);
  global_unlock();
  return result;
}

u64 on_create_texture(Call *call) { return create(call, BLIND_TEXTURE); }
u64 on_create_surface(Call *call) { return create(call, BLIND_SURFACE); }

u64 on_destroy_texture(Call *call) {
  int device = runtime_current_device(call->runtime);
  global_lock();
  texture_set(call->field.handle, device, 0);
  global_unlock();
  return call_real(call);
}

u64 on_destroy_surface(Call *call) {
  int device = runtime_current_device(call->runtime);
  global_lock();
  surface_set(call->field.handle, device, false);
  global_unlock();
  return call_real(call);
}
