// hipMalloc, hipMemcpy, hipMemset and a plain kernel.
#include <algorithm>

#include "../check.h"

__global__ void saxpy(unsigned n, float a, const float *x, float *y) {
  if (global_id() < n) y[global_id()] += a * x[global_id()];
}

int main() {
  for (unsigned n : {1u, 1001u, 3000001u}) {  // HIP picks its copy path by size.
    float *x = upload(sequence<float>(n)), *y = upload(std::vector<float>(n, 1));
    saxpy<<<(n + 255) / 256, 256>>>(n, 2, x, y);
    HIP(hipGetLastError());
    auto result = download(y, n);
    for (unsigned i = 0; i < n; ++i) EXPECT(result[i] == 2.f * i + 1);
    HIP(hipMemcpy(x, y, n * sizeof(float), hipMemcpyDeviceToDevice));
    EXPECT(download(x, n) == result);
    HIP(hipMemsetD32(x, 0x3f800000, n));
    EXPECT(download(x, n) == std::vector<float>(n, 1));
    HIP(hipFree(x));
    HIP(hipFree(y));
  }
  std::vector<char> expected(1000);
  char *bytes = upload(expected);
  HIP(hipMemset(bytes + 3, 7, 402));
  HIP(hipMemcpy(bytes + 501, bytes + 1, 303, hipMemcpyDeviceToDevice));
  std::fill_n(&expected[3], 402, 7);
  std::copy_n(&expected[1], 303, &expected[501]);
  EXPECT(download(bytes, 1000) == expected);
}
