// hipHostRegister and hipHostUnregister.
#include "check.h"

int main() {
  auto host = sequence<int>(256);
  int *mapped;
  HIP(hipHostRegister(host.data(), 1024, hipHostRegisterMapped));
  HIP(hipHostGetDevicePointer((void **)&mapped, host.data(), 0));
  add<<<1, 256>>>(mapped, 5);
  HIP(hipDeviceSynchronize());
  EXPECT(host == sequence(256, 5));
  HIP(hipHostUnregister(host.data()));
}
