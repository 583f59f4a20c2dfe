// The handles of the program's textures and surfaces. They outlast a session. Needs the lock.
#pragma once

#include "base/base.h"

// An address of 0 takes the texture out. One over an array has none, since arrays cannot be read.
void texture_set(u64 handle, int device, u64 address);
void surface_set(u64 handle, int device, bool exists);

extern bool any_textures;                     // Or surfaces. Until then, no word need be looked up.
u64 texture_address(u64 handle, int device);  // 0 if it is none.
bool surface_exists(u64 handle, int device);
