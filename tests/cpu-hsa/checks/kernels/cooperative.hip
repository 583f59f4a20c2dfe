// A cooperative launch whose workgroups do not wait for each other.
#include "../check.h"

int main() {
  int *values = upload(sequence<int>(128)), amount = 4;
  void *params[] = {&values, &amount};
  HIP(hipLaunchCooperativeKernel((const void *)add<int>, dim3(2), dim3(64), params, 0, nullptr));
  EXPECT(download(values, 128) == sequence(128, 4));
}
