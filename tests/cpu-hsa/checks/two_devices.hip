// Two devices: separate variables, peer copies and peer access.
#include "check.h"

__device__ int identity;
__global__ void add_identity(int *values) { values[global_id()] += identity; }

int main() {
  setenv("CPU_HSA_GPUS", "2", 1);
  const int n = 1 << 20;
  int count, *values[2];
  HIP(hipGetDeviceCount(&count));
  EXPECT(count == 2);
  for (int device : {0, 1}) {
    int id = device ? 100 : 1;
    HIP(hipSetDevice(device));
    HIP(hipMemcpyToSymbol(identity, &id, sizeof id));
    values[device] = upload(sequence<int>(n));
  }
  HIP(hipSetDevice(0));
  add_identity<<<n / 256, 256>>>(values[0]);
  HIP(hipMemcpyPeer(values[1], 1, values[0], 0, n * sizeof(int)));
  HIP(hipDeviceSynchronize());
  HIP(hipSetDevice(1));
  add_identity<<<n / 256, 256>>>(values[1]);
  EXPECT(download(values[1], n) == sequence(n, 101));
  HIP(hipDeviceEnablePeerAccess(0, 0));
  add_identity<<<n / 256, 256>>>(values[0]);
  HIP(hipDeviceSynchronize());
  EXPECT(download(values[0], n) == sequence(n, 101));
}
