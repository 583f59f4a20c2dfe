// Five layers of `multiply`, `add_bias` and `activate`.
// Plant: in B, the `add_bias` of layer 3 is never launched.
// Verdict: `missing`: launch 8 of A, the 3rd of `add_bias`. What follows in B is a victim.
#include "../program.h"

constexpr int kCount = 256;

__global__ void multiply(float *y, const float *x, const float *w) {
  y[global_id()] = x[global_id()] * w[global_id()];
}
__global__ void add_bias(float *y, const float *bias) { y[global_id()] += bias[global_id()]; }
__global__ void activate(float *x, const float *y) { x[global_id()] = sqrtf(y[global_id()]); }

int main(int, char **argv) {
  float *x = upload(samples(kCount)), *y = fresh<float>(kCount);
  float *weights = upload(samples(kCount, 1)), *bias = upload(samples(kCount, 2));
  for (int layer = 1; layer <= 5; ++layer) {
    multiply<<<1, kCount>>>(y, x, weights);
    if (!(given(argv, "bad") && layer == 3)) add_bias<<<1, kCount>>>(y, bias);
    activate<<<1, kCount>>>(x, y);
  }
  print_sum("x", x, kCount);
}
