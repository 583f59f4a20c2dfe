// One kernel works across two blocks of virtual memory.
#include "virtual_memory.h"

int main() {
  const size_t count = 2048, block_size = count * sizeof(int);
  int *values = (int *)map_blocks(2, block_size);
  HIP(hipMemcpy(values, sequence<int>(count).data(), block_size, hipMemcpyHostToDevice));
  HIP(hipMemset(values + count, 0, block_size));
  add<<<2 * count / 256, 256>>>(values, 3);
  EXPECT(download(values, count) == sequence(count, 3));
  EXPECT(download(values + count, count) == std::vector<int>(count, 3));
  unmap_blocks(values, 2, block_size);
}
