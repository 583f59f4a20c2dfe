// As NCCL does on starting, it uploads addresses that no kernel is given. "moved" changes only those.
#include "../program.h"

int main(int, char **argv) {
  constexpr int kCount = 64;
  int *peers[] = {zeros<int>(kCount), zeros<int>(kCount)}, **pinned;
  int *address = peers[given(argv, "moved")];
  upload<int *>({address});
  HIP(hipHostMalloc(&pinned, sizeof address));
  *pinned = address;
  HIP(hipMemcpyAsync(fresh<int *>(1), pinned, sizeof address, hipMemcpyHostToDevice, nullptr));
  int *values = upload(sequence<int>(kCount));
  add<<<1, kCount>>>(values, given(argv, "bad") ? 2 : 1);
  printf("%d\n", download(values, kCount)[0]);
}
