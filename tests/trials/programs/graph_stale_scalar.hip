// A graph keeps the longest length that it saw at capture; the good build launches directly.
#include "trial.h"

__global__ void attend(const float *cache, const int *lengths, float *out, int longest) {
  int n = min(lengths[blockIdx.x], longest);
  float sum = 0;
  for (int j = 0; j < n; j++) sum += cache[j * 128 + threadIdx.x];
  out[TID] = sum / n;
}

int main() {
  float *pool = device(4 * N), *cache = fill(pool), *y = pool + N, *out = pool + 2 * N;
  int *lengths = device<int>(32), host[32], longest[] = {16, 12, 16, 24, 32};
  hipStream_t s;
  hipGraph_t g;
  hipGraphExec_t exec = nullptr;
  OK(hipStreamCreate(&s));
  auto step = [&](int n) {
    attend<<<ALL, 0, s>>>(cache, lengths, y, n);
    blur<<<ALL, 0, s>>>(y, out);
  };
  for (int n : longest) {
    for (int i = 0; i < 32; i++) host[i] = n - i % 8;
    OK(hipMemcpyAsync(lengths, host, sizeof host, hipMemcpyHostToDevice, s));
    OK(hipStreamSynchronize(s));
    if (BAD && !exec) {
      OK(hipStreamBeginCapture(s, hipStreamCaptureModeGlobal));
      step(n);
      OK(hipStreamEndCapture(s, &g));
      OK(hipGraphInstantiate(&exec, g, nullptr, nullptr, 0));
    }
    if (BAD)
      OK(hipGraphLaunch(exec, s));
    else
      step(n);
    finish(out);
  }
}
