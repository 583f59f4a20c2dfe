// The host changes a cell of managed memory between two kernels. "bad" gives it another value.
#include "../programs/program.h"

int main(int, char **argv) {
  constexpr int kCells = 64;
  float *shared, *other = upload(samples(kCells));
  HIP(hipMallocManaged(&shared, kCells * sizeof(float)));
  memset(shared, 0, kCells * sizeof(float));
  for (float *values : {shared, other, shared, other}) add<<<1, kCells>>>(values, 1.f);
  HIP(hipDeviceSynchronize());
  shared[3] = given(argv, "bad") ? 7 : 8;
  add<<<1, kCells>>>(shared, 1.f);
  print_sum("shared", shared, kCells);
}
