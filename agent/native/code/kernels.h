// Kernels, their argument layouts and the variables that they use. Needs the lock.
#pragma once

#include "ops/ops.h"
#include "runtime/hooks.h"

struct Kernel {
  u64 id, name_index;
  KernelFacts facts;
  size_t args_size;
  bool selected, never_wait;
  u64 hip_module, wrapper;
  Buffer variables;
};

Kernel *kernel_of(const Call *call, int device);
u64 kernel_count_launch(const Kernel *kernel);
bool kernel_pack_arguments(const Kernel *kernel, const Call *call, Buffer *args);
// `visit` is given NULL for a variable that could not be found.
void kernel_visit_symbols(Kernel *kernel, Op *op, void (*visit)(Op *, Block *));
Block *kernel_host_symbol(Runtime *runtime, u64 host_address, int device, const char *name);

void kernels_note_managed_variables(Runtime *runtime);  // Before a table can point to one.
void kernels_note_function(u64 function, u64 module);
void kernels_note_variable(u64 module, u64 address);
void kernels_forget_module(u64 module);  // 0 for all.
void kernels_reset(void);
