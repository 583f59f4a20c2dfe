// With `bad`, it launches in one stream and downloads in another, with nothing to order the two. A tracer
// that waits after each launch cures that, and both variants then print the same.
#include "../program.h"

constexpr int kCount = 4096;

__global__ void slow_square(const float *in, float *out) {
  volatile float value = in[global_id()];
  for (int i = 0; i < 2000; ++i) value = value + 0;
  out[global_id()] = value * value;
}

int main(int, char **argv) {
  hipStream_t other = new_stream(), copier = new_stream();
  float *in = upload(samples(kCount, 0)), *out = upload(samples(kCount, 1)), *host;
  HIP(hipHostMalloc(&host, kCount * sizeof *host));
  slow_square<<<kCount / 128, 128, 0, given(argv, "bad") ? other : copier>>>(in, out);
  HIP(hipMemcpyAsync(host, out, kCount * sizeof *host, hipMemcpyDeviceToHost, copier));
  HIP(hipDeviceSynchronize());
  printf("sum %.12g\n", std::accumulate(host, host + kCount, 0.0));
}
