// Launches one kernel on each GPU in turn. On gfx908 it also writes a variable.
#include "../program.h"

__device__ int extra;

__global__ void mark(int *value) {
  *value = 1;
#ifdef __gfx908__
  extra = 2;
#endif
}

int main(int, char **argv) {
  if (given(argv, "foreign_stream")) {  // Up to HIP 6 the stream decides where a kernel runs.
    HIP(hipSetDevice(1));
    hipStream_t stream = new_stream();
    int *value = zeros<int>(1);
    HIP(hipSetDevice(0));
    mark<<<1, 1, 0, stream>>>(value);
    return hipStreamSynchronize(stream);
  }
  for (int device : {0, 1, 2, 0}) {
    HIP(hipSetDevice(device));
    mark<<<1, 1>>>(zeros<int>(1));
    HIP(hipDeviceSynchronize());
  }
}
