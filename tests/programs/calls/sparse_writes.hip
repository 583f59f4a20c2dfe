// Three launches each set one integer of 2 MiB. Prints how many bytes others copied out meanwhile.
#include <dlfcn.h>

#include "../program.h"

constexpr int kCount = 512 << 10;

__global__ void set(int *values, int round) { values[100'000 * round] = round + 1; }

int main() {
  int *values = fresh<int>(kCount);
  HIP(hipMemset(values, 0, kCount * sizeof(int)));
  for (int round = 0; round < 3; ++round) set<<<1, 1>>>(values, round);
  HIP(hipDeviceSynchronize());
  auto downloaded = (size_t (*)())dlsym(RTLD_DEFAULT, "cpu_hsa_downloaded_bytes");
  printf("%zu\n", downloaded());
  EXPECT(download(values, kCount)[200'000] == 3);
}
