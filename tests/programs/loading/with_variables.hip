// A library with a variable of each kind.
#include "../program.h"

__device__ int on_device[64];
__managed__ int managed[64];

__global__ void fill() { on_device[threadIdx.x] = managed[threadIdx.x] = 5; }

extern "C" void use_variables(void **addresses) {
  fill<<<1, 64>>>();
  HIP(hipDeviceSynchronize());
  HIP(hipGetSymbolAddress(&addresses[0], on_device));
  addresses[1] = managed;
}
