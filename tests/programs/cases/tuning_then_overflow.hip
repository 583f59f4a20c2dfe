// A tuner tries `scale` on a workspace a number of times that varies from run to run (or that the
// second argument gives). Then come 60 steps of `scale` and `softmax`.
// Plant: at step 50, B's `softmax` does not subtract the maximum; exp overflows and gives NaN.
// Verdict: the trials are set aside; the 50th `softmax` made the first NaN, from finite inputs.
#include <random>

#include "../program.h"

constexpr int kCount = 64;

__global__ void scale(float *out, const float *in, float factor) {
  out[threadIdx.x] = factor * in[threadIdx.x];
}

__global__ void softmax(float *state, const float *logits, bool stable) {
  float top = 0, sum = 0;
  for (int i = 0; stable && i < kCount; ++i) top = fmaxf(top, logits[i]);
  for (int i = 0; i < kCount; ++i) sum += expf(logits[i] - top);
  state[threadIdx.x] = 0.99f * state[threadIdx.x] + 0.01f * (1 + expf(logits[threadIdx.x] - top) / sum);
}

int main(int argc, char **argv) {
  int trials = argc > 2 ? atoi(argv[2]) : 3 + std::random_device{}() % 20;
  float *state = upload(samples(kCount)), *logits = fresh<float>(kCount), *workspace = fresh<float>(kCount);
  for (int trial = 0; trial < trials; ++trial) {
    scale<<<1, kCount>>>(workspace, state, 100);
    HIP(hipDeviceSynchronize());
  }
  HIP(hipFree(workspace));
  for (int step = 1; step <= 60; ++step) {
    scale<<<1, kCount>>>(logits, state, 100);
    softmax<<<1, kCount>>>(state, logits, !(given(argv, "bad") && step == 50));
  }
  print_sum("state", state, kCount);
}
