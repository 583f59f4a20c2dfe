// Launches one kernel on each GPU in turn. On gfx908 it also writes a variable.
#include "../program.h"

__device__ int extra;

__global__ void mark(int *value) {
  *value = 1;
#ifdef __gfx908__
  extra = 2;
#endif
}

int main() {
  for (int device : {0, 1, 2, 0}) {
    HIP(hipSetDevice(device));
    mark<<<1, 1>>>(zeros<int>(1));
    HIP(hipDeviceSynchronize());
  }
}
