#pragma once

#include "common.h"

// The descriptor that a code object holds for each kernel, as symbol `<name>.kd`.
struct KernelDescriptor {
  uint32_t shared_size, private_size, kernarg_size;
  uint8_t unused[44];
  uint16_t properties;
  uint8_t reserved[6];

  unsigned wave_size() const { return properties & (1 << 10) ? 32 : 64; }
};
static_assert(sizeof(KernelDescriptor) == 64);

using Dispatch = hsa_kernel_dispatch_packet_t;
using BlitFunction = void (*)(const Dispatch &);

// What a dispatch packet's kernel_object points to.
struct Kernel {
  KernelDescriptor descriptor;
  std::string name;
  void (*work_item)(const void *kernarg);  // Compiled by cpu-hipcc, or null.
  BlitFunction blit;                       // One of HIP's own kernels, or null.
};

BlitFunction find_blit(const std::string &name, uint32_t kernarg_size);
void run_grid(const Kernel &, const Dispatch &);
