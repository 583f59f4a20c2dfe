// A noisy sum, then kernels that two free runs cannot judge. With -DBAD=1 all of them are rebuilt.
#include "../program.h"

constexpr int N = 1024, TERMS = 64;

__global__ void sum(float *out, const float *in) {
  float total = 0;
  for (int k = 0; k < TERMS; k++) total += in[global_id() * TERMS + (BAD ? TERMS - 1 - k : k)];
  out[global_id()] = total;
}

// It magnifies the noise, and is right in both builds unless `fault` says otherwise.
__global__ void fraction(float *out, const float *in, float gain, int fault) {
  float scaled = in[global_id()] * 1024, rest = BAD ? fmodf(scaled, 1) : scaled - floorf(scaled);
  out[global_id()] = gain * (BAD && fault ? rest * rest : rest);
}

__global__ void shift(float *data, int fault) { data[global_id()] += BAD && fault ? 1.02f : 1; }

// Where its sum is exactly `expected`, the root is of zero. Rounding can make that negative.
__global__ void spread(float *out, const float *sums, const float *expected) {
  out[global_id()] = sqrtf(sums[global_id()] - expected[global_id()]);
}

int main(int, char **argv) {
  float *sums = zeros<float>(N), *out = zeros<float>(N), gain = 1;
  sum<<<4, N / 4>>>(sums, upload(samples(N * TERMS)));
  if (given(argv, "fragile")) {
    std::vector<float> terms = samples(N * TERMS), expected(N);
    for (int i = 0; i < N * TERMS; i++) expected[i / TERMS] += terms[i];
    spread<<<4, N / 4>>>(out, sums, upload(expected));
    print_sum("spread", out, N);
    return 0;
  }
  if (given(argv, "steered")) {  // The host computes the gain from the noisy sums.
    float total = 0;
    for (float each : download(sums, N)) total += each * 1024 - floorf(each * 1024);
    gain = 1 + total - floorf(total);
  }
  fraction<<<4, N / 4>>>(out, sums, gain, given(argv, "wrong_fraction"));
  shift<<<4, N / 4>>>(out, given(argv, "wrong_shift"));
  print_sum("out", out, N);
}
