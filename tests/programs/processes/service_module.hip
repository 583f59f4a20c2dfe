// The module that service.hip loads from memory and then erases.
#include <hip/hip_runtime.h>

extern "C" __global__ void forgotten(int *values, int amount) { values[threadIdx.x] += amount; }
