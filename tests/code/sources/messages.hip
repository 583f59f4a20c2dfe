// An assert brings strings: its condition, its function and its file. Their order is the linker's choice.
#include <hip/hip_runtime.h>

#include <cassert>

#ifdef NEIGHBOURS
__global__ void neighbour(int *out) { printf("another string %d\n", *out); }
#endif

extern "C" __global__ void subject(int *out) {
  assert(out[0] > 0);
  out[1] = (LAST == 7 ? "0123456789abcde7" : "0123456789abcde6")[out[2]];
}
