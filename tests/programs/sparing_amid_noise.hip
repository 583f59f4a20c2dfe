// Trusted weights meet an input that may round otherwise. The words on the command line choose that, and what
// goes wrong at step 5. Results come back by copies that do not wait.
#include "program.h"

constexpr size_t kWeights = 1 << 17, kOutputs = 256;

__global__ void prepare(float *x, const float *weights, bool other_rounding) {
  float w = weights[kOutputs + threadIdx.x];
  x[threadIdx.x] = other_rounding ? w * (1 / 3.0f) : w / 3;
}

__global__ void poke(float *array, long index, float value) { array[index] = value; }

__global__ void weigh(float *out, const float *x, const float *weights, float offset) {
  out[threadIdx.x] = x[threadIdx.x] * weights[threadIdx.x] + (threadIdx.x == 7 ? offset : 0);
}

int main(int, char **argv) {
  hipStream_t stream = new_stream();
  float *weights = fresh<float>(kWeights), *x = fresh<float>(kOutputs), *out = fresh<float>(kOutputs);
  float *small = fresh<float>(kOutputs);
  auto values = samples(kWeights);
  HIP(hipMemcpyAsync(weights, values.data(), 4 * kWeights, hipMemcpyHostToDevice, stream));
  HIP(hipMemsetAsync(small, 0, 4 * kOutputs, stream));
  for (int step = 0; step < 8; step++) {
    long index = 0;
    if (step == 5 && given(argv, "stray")) index = weights - small + 3;
    if (step == 5 && given(argv, "stray_unread")) index = weights - small + 2 * kOutputs;
    prepare<<<1, kOutputs, 0, stream>>>(x, weights, given(argv, "noisy"));
    poke<<<1, 1, 0, stream>>>(small, index, index ? values[3] * 1.5f : 0);
    weigh<<<1, kOutputs, 0, stream>>>(out, x, weights, step == 5 && given(argv, "nan") ? NAN : 0);
    HIP(hipMemcpyAsync(values.data() + kOutputs, out, 4 * kOutputs, hipMemcpyDeviceToHost, stream));
    HIP(hipStreamSynchronize(stream));
  }
  fflush(stdout);
  if (given(argv, "abort")) abort();
}
