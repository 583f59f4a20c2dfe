// Kernels, their argument layouts and the variables that they use. Needs the lock.
#pragma once

#include "memory/allocation.h"

// It outlives its module, since a graph or another thread's op may refer to it.
typedef struct {
  u64 id;          // Of its row, which the recorder writes.
  u64 name_index;  // The same for all kernels of one name.
  KernelFacts facts;
  size_t args_size;
  bool selected;     // By --kernel.
  bool never_wait;   // A collective: it waits for peers that are launched only after its call returns.
  bool only_delays;  // It holds its stream until the host has queued more, so that this can be timed.
  bool code_is_kept;
  u64 blind_spots;   // A bit for each BlindSpot that the recorder found in its code.
  u64 hip_module;    // If the program loaded it by hand.
  bool in_library;   // That module is a library.
  u64 registration;  // Otherwise, that of its fat binary.
  u64 image;         // That binary's bundle. On CUDA, the image that was loaded.
  bool lacks_code;   // Only its layout was found.
  Buffer variables;
  u64 launches_seen;
  Buffer unaligned;  // Of u64, sorted: offsets in its arguments where a packed struct has held a pointer.
} Kernel;

// The kernel that a launch names. For a new one, this waits until the recorder has read its code object.
Kernel *kernel_of(Runtime *runtime, const Fields *launch, int device);
// Not with the lock. Waits for a new HIP kernel's code while other threads go on, so that `kernel_of` need
// not.
void kernel_prepare(Runtime *runtime, const Fields *launch, int device);
u64 kernel_count_launch(const Kernel *kernel);  // Returns how many launches its name has had.
// Has the recorder store the kernel's code in the run, the first time that a launch's values are recorded.
void kernel_keep_code(const Kernel *kernel, int device);

// Copies the launch's arguments into `args`, each at its offset. False if they cannot be decoded. `packed` is
// NULL, or holds `launch->size` bytes of arguments for a launch that has no `params`.
bool kernel_pack_arguments(const Kernel *kernel, const Fields *launch, const char *packed, Buffer *args);

// `visit` gets `context` and each variable that the kernel uses, or NULL for one that could not be found.
typedef void VisitSymbol(void *context, Block *symbol);
void kernel_visit_symbols(Kernel *kernel, Runtime *runtime, int device, VisitSymbol *visit, void *context);

// What the program looked up in a module.
void kernels_note_function(u64 function, u64 module, bool is_library);
void kernels_note_variable(u64 module, u64 address);
void kernels_forget_module(u64 module);
// When a context is destroyed. Looked-up variables are kept, since other contexts may own them.
void kernels_forget_handles(void);
void kernels_reset(void);
void kernels_free_all(void);  // After a reset, if no op or graph is left.
