// Before the only launch, a copy and then the host write managed memory, whose other half stays garbage.
#include "../programs/program.h"

int main(int, char **argv) {
  constexpr int kCells = 64;
  float *shared;
  HIP(hipMallocManaged(&shared, 2 * kCells * sizeof(float)));
  HIP(hipMemcpy(shared, fresh<float>(2 * kCells), 2 * kCells * sizeof(float), hipMemcpyDeviceToDevice));
  HIP(hipDeviceSynchronize());
  for (int cell = 0; cell < kCells; ++cell) shared[cell] = cell;
  add<<<1, kCells>>>(shared, given(argv, "bad") ? 2.f : 1.f);
  print_sum("shared", shared, kCells);
}
