// Stream-ordered allocation.
#include "check.h"

int main() {
  hipStream_t stream;
  HIP(hipStreamCreate(&stream));
  for (int round = 1; round <= 3; ++round) {
    int *values;
    std::vector<int> host(256);
    HIP(hipMallocAsync((void **)&values, 1024, stream));
    HIP(hipMemsetAsync(values, 0, 1024, stream));
    add<<<1, 256, 0, stream>>>(values, round);
    HIP(hipMemcpyAsync(host.data(), values, 1024, hipMemcpyDeviceToHost, stream));
    HIP(hipFreeAsync(values, stream));
    HIP(hipStreamSynchronize(stream));
    EXPECT(host == std::vector<int>(256, round));
  }
}
