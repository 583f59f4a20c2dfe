// Each fp16 output is the sum of two products, about 9e-5 in all.
// Plant: B flushes products below 4e-5, all denormal, to zero. That loses 40% of each result.
// Verdict: diverged at launch 1, `convolve`, arg0, float16, though no error reaches 1e-4.
#include <hip/hip_fp16.h>

#include "../program.h"

constexpr int kCount = 256;

__global__ void convolve(__half *out, const float *in, float flush_below) {
  float sum = 0;
  for (float weight : {5.4e-5f, 3.6e-5f}) {
    float product = weight * in[global_id()];
    sum += product < flush_below ? 0 : product;
  }
  out[global_id()] = __float2half(sum);
}

__global__ void widen(float *out, const __half *in) { out[global_id()] = __half2float(in[global_id()]); }

int main(int, char **argv) {
  float *in = upload(tabulate<float>(kCount, [](int i) { return 0.9f + 0.2f * i / kCount; }));
  float *wide = fresh<float>(kCount);
  __half *out = fresh<__half>(kCount);
  convolve<<<1, kCount>>>(out, in, given(argv, "bad") ? 4e-5f : 0);
  widen<<<1, kCount>>>(wide, out);
  print_sum("out", wide, kCount);
}
