#include "memory/textures.h"

#include "base/map.h"
#include "runtime/runtime.h"

bool any_textures;
static Map textures, surfaces;

// NVIDIA counts its handles from 1 on each device. No handle has more than 48 bits.
static u64 key_of(u64 handle, int device) {
  return !handle || handle >> 48 ? 0 : handle * MAX_DEVICES + device;
}

void texture_set(u64 handle, int device, u64 address) {
  any_textures = true;
  map_put(&textures, key_of(handle, device), address);
}

void surface_set(u64 handle, int device, bool exists) {
  any_textures = true;
  map_put(&surfaces, key_of(handle, device), exists);
}

u64 texture_address(u64 handle, int device) { return map_get(&textures, key_of(handle, device)); }
bool surface_exists(u64 handle, int device) { return map_get(&surfaces, key_of(handle, device)); }
