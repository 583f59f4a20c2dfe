// A module with one kernel. Built with -DOTHER, the kernel has the same name and other arguments.
#include <hip/hip_runtime.h>

#ifdef OTHER
extern "C" __global__ void shift(long amount, char unused, int *values) {
#else
extern "C" __global__ void shift(int *values, int amount) {
#endif
  values[blockIdx.x * blockDim.x + threadIdx.x] += amount;
}
