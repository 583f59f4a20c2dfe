// Weights are uploaded, warmed up, and then applied to three batches that the host supplies.
// Plant: element 100 of the second batch is another number, as from a bad data file.
// Verdict: `input`, at that copy, index 100. No kernel is blamed.
#include "../program.h"

constexpr int kCount = 512;

__global__ void normalise(float *weights) { weights[global_id()] /= 1.5f; }

__global__ void accumulate(float *total, const float *batch, const float *weights) {
  int i = global_id();
  total[i] += batch[i] * weights[i];
}

int main(int, char **argv) {
  float *weights = upload(samples(kCount)), *batch = fresh<float>(kCount), *total = fresh<float>(kCount);
  HIP(hipMemset(total, 0, kCount * sizeof(float)));
  normalise<<<2, 256>>>(weights);
  for (int number = 1; number <= 3; ++number) {
    auto file = samples(kCount, number);
    if (given(argv, "bad") && number == 2) file[100] = 42;
    HIP(hipMemcpy(batch, file.data(), kCount * sizeof(float), hipMemcpyHostToDevice));
    accumulate<<<2, 256>>>(total, batch, weights);
  }
  print_sum("total", total, kCount);
}
