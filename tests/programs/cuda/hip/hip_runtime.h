// Lets nvcc build the HIP test programs. rig/nvidia.py defines the names that differ only in their prefix.
#pragma once

#include <cuda_fp16.h>
#include <cuda_runtime.h>

#define hipHostMalloc(pointer, size, ...) cudaHostAlloc((void **)(pointer), size, cudaHostAllocMapped)
#define hipHostFree cudaFreeHost
#define hipInit(flags) cudaFree(nullptr)
#define HIP_SYMBOL(symbol) symbol
#define __shfl_down(value, distance) __shfl_down_sync(~0u, value, distance)
#define __builtin_amdgcn_s_sleep(ticks) __nanosleep(100)
#define hipGraphAddDependencies(graph, from, to, count) \
  cudaGraphAddDependencies(graph, from, to, nullptr, count)
#define hipGraphInstantiate(executable, graph, ...) cudaGraphInstantiateWithFlags(executable, graph, 0)
