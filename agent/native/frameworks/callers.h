// Finds the module that a thread works for. In the forward pass that is the `self` of its Python frames.
// Hooks on the modules would tell as much, but torch.compile and PyTorch's fast paths notice those, and then
// launch other kernels.
#pragma once

#include "base/base.h"

typedef struct {
  u64 module;  // The recorder's number for its path. 0 for none.
  bool in_optimizer;
} Caller;

// Looks at the frames that are newer than `oldest`, or at all if that is NULL. Needs the lock.
Caller callers_find(const void *oldest);
void callers_reset(void);
u64 callers_era(void);  // Rises when the program has built new modules, and with each session that had any.

// From a node of the backward pass to the module that made it. These need no lock.
void callers_note_node(u64 thread, u64 number, u64 module);
u64 callers_module_of_node(u64 thread, u64 number);
