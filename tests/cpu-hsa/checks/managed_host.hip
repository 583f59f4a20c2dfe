// Memory that both sides may touch: managed and pinned.
#include "check.h"

__managed__ int counter = 7;
__global__ void bump() { ++counter; }

void check(int *values) {
  std::iota(values, values + 256, 0);
  add<<<1, 256>>>(values, 5);
  HIP(hipDeviceSynchronize());
  EXPECT(std::vector<int>(values, values + 256) == sequence(256, 5));
}

int main() {
  int *managed, *pinned;
  HIP(hipMallocManaged(&managed, 1024));
  check(managed);
  HIP(hipFree(managed));

  HIP(hipHostMalloc(&pinned, 1024));
  check(pinned);
  HIP(hipHostFree(pinned));

  bump<<<1, 1>>>();
  HIP(hipDeviceSynchronize());
  EXPECT(counter == 8);
}
