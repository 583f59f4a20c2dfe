// Launches that read weights large enough for their digests to be spared. The words on the command line
// choose what goes wrong at step 5, and how the weights meet their end.
#include <unistd.h>

#include "program.h"

constexpr size_t kWeights = 1 << 17, kOutputs = 64;

__global__ void apply(float *out, const float *weights, float scale) {
  out[threadIdx.x] = scale * weights[threadIdx.x];
}

// Its index may lead far outside the array.
__global__ void poke(float *array, long index, float value) { array[index] = value; }

__global__ void cheat(const float *weights) { const_cast<float *>(weights)[0] += 1; }

int main(int, char **argv) {
  hipStream_t stream = new_stream(), other = new_stream();
  float *weights, *out = fresh<float>(kOutputs), *small = fresh<float>(kOutputs);
  bool pooled = given(argv, "free_async");
  HIP(pooled ? hipMallocAsync(&weights, 4 * kWeights, stream) : hipMalloc(&weights, 4 * kWeights));
  auto values = samples(kWeights);
  HIP(hipMemcpyAsync(weights, values.data(), 4 * kWeights, hipMemcpyHostToDevice, stream));
  HIP(hipMemsetAsync(small, 0, 4 * kOutputs, stream));
  for (int step = 0; step < (given(argv, "long") ? 80 : 8); step++) {
    long index = 0;
    if (step == 5 && given(argv, "stray")) index = weights - small + 3;
    if (step == 5 && given(argv, "stray_unread")) index = weights - small + kOutputs;
    poke<<<1, 1, 0, stream>>>(small, index, index && given(argv, "nan") ? NAN : 0);
    if (given(argv, "cheat")) cheat<<<1, 1, 0, stream>>>(weights);
    HIP(hipStreamSynchronize(stream));
    hipStream_t turn = given(argv, "two_streams") && step % 2 ? other : stream;
    apply<<<1, kOutputs, 0, turn>>>(out, weights + given(argv, "inside") * step % 2,
                                    step == 5 && given(argv, "fault") ? 2 : 1);
    HIP(hipStreamSynchronize(turn));
    print_sum("out", out, kOutputs);
  }
  fflush(stdout);
  if (given(argv, "overwrite")) HIP(hipMemsetAsync(weights + 8, 0, 64, stream));
  if (given(argv, "free")) HIP(hipFree(weights));
  if (pooled) HIP(hipFreeAsync(weights, stream));
  HIP(hipStreamSynchronize(stream));
  if (given(argv, "reset")) HIP(hipDeviceReset());
  if (given(argv, "abort")) abort();
  if (given(argv, "_exit")) _exit(0);
}
