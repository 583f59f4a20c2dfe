// What HIP's fat binaries registered as they were loaded, and where CUDA's came from. That is kept between
// sessions. It has a lock of its own. Registration runs under the loader's lock, which the runtime may need
// while another thread holds the global one, so taking that here could deadlock.
#pragma once

#include "base/base.h"

// `wrapper` is the address that the program registers, and `binary` the handle that it gets for it.
void registry_add_binary(u64 binary, u64 wrapper);
void registry_add_kernel(u64 binary, u64 kernel_handle);
void registry_add_variable(u64 binary, u64 host_variable, const char *name);
void registry_remove_binary(u64 binary);

// A CUDA library has a module in each context, which is its part there.
void registry_add_part(u64 part, u64 library);
u64 registry_whole_of(u64 binary);  // The library if it is a part, or else itself.

u64 registry_wrapper_of(u64 kernel_handle);
u64 registry_image_of(u64 binary);                           // Its wrapper, or on CUDA whatever was loaded.
u64 registry_variable_named(u64 wrapper, const char *name);  // Its host address.
const char *registry_name_of(u64 host_variable);
u64 registry_unloads(void);  // How many binaries have been removed.

// A __managed__ variable is a pointer on the host, which the runtime sets to memory of its own.
void registry_mark_managed(u64 binary, u64 host_variable);
bool registry_is_managed(u64 host_variable);
u64 registry_take_managed(void);  // One that has its memory by now and was not taken before, or 0.

// For fork. All the others take the registry's lock themselves, and never the global one.
void registry_lock(void);
void registry_unlock(void);
