// The runtimes that are loaded, and what the recorder is told about them and their devices.
#pragma once

#include "runtime/runtime.h"

// Each tells the recorder once in a session.
void runtime_introduce(Runtime *runtime);  // Not with the lock, since it takes the loader's.
void runtime_describe_device(Runtime *runtime, int device);  // Needs the lock.
void runtimes_reset(void);                                   // Needs the lock.
