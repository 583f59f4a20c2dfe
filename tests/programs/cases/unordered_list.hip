// `collect` appends the live particles to a list through an atomic counter, in an order that differs on
// every run. The list is cleared first, and holds 171 ids.
// Plant: B also drops particle 100.
// Verdict: good against good has the same values in another order. Against B, launch 1 lacks a value.
#include "../program.h"

constexpr int kCount = 256;

__global__ void collect(int *list, int *length, const int *ids, int dropped) {
  // cpu-hsa runs threads in a fixed order, so the clock stands in for a GPU's scheduler.
  __shared__ unsigned shuffle;
  if (threadIdx.x == 0) shuffle = clock64() * 2654435761u >> 8;
  __syncthreads();
  int i = (threadIdx.x * (shuffle | 1) + (shuffle >> 8)) % kCount;
  if (ids[i] % 3 && ids[i] != dropped) list[atomicAdd(length, 1)] = ids[i];
}

int main(int, char **argv) {
  int *ids = upload(sequence<int>(kCount, 1)), *list = zeros<int>(kCount), *length = zeros<int>(1);
  collect<<<1, kCount>>>(list, length, ids, given(argv, "bad") ? 100 : 0);
  print_sum("length", length, 1);
  print_sum("ids", list, kCount);
}
