// Finds the memory of the program's device variables, given their addresses on the host. Needs the lock.
#pragma once

#include "memory/allocation.h"

// NULL if it cannot be found. With NULL for `name`, it gets the name under which it was registered.
Block *variable_block(Runtime *runtime, u64 host_address, int device, const char *name);

// The host address of a fat binary's variable, or 0. One that the program did not register is registered now.
u64 variable_registered(Runtime *runtime, u64 registration, const char *name);

// For a variable that was looked up by name in a module or a library.
Block *variable_in_module(Runtime *runtime, u64 address, u64 size, int device, const char *name, u64 module);

// Removes the blocks of unloaded binaries' variables, and makes those of the __managed__ variables that have
// got their memory. A pointer table may point to one, and only words that point into known blocks count as
// pointers.
void variables_update(Runtime *runtime);
