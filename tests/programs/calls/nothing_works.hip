// A program that checks no status, and so exits with 0 though its kernels never ran.
#include "../program.h"

__global__ void twice(float *x) { x[threadIdx.x] *= 2; }

int main(int, char **argv) {
  std::vector<float> host = samples(64);
  float *x = nullptr;
  (void)hipMalloc(&x, 256);
  (void)hipMemcpy(x, host.data(), 256, hipMemcpyHostToDevice);
  for (int step = 0; step < 3; ++step) {
    bool too_wide = given(argv, "wide") || (step == 1 && given(argv, "once"));
    twice<<<1, too_wide ? 4096 : 64>>>(x);
  }
  (void)hipMemcpy(host.data(), x, 256, hipMemcpyDeviceToHost);
  (void)hipFree(x);
}
