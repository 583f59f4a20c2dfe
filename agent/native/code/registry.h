// What HIP binaries registered as they were loaded. It has a lock of its own, because registration
// runs under the loader's lock, which the runtime may need while we hold the session's.
#pragma once

#include "base/base.h"

u64 registry_wrapper_of(u64 kernel_handle);
u64 registry_variable_named(u64 wrapper, const char *name);  // Its host address.
const char *registry_name_of(u64 host_variable);
u64 registry_unloads(void);

// A __managed__ variable is a pointer on the host, which the runtime sets to memory of its own.
bool registry_is_managed(u64 host_variable);
u64 registry_take_managed(void);  // One that has its memory by now and was not taken before, or 0.

void registry_lock(void);
void registry_unlock(void);
