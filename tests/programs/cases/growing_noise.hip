// Sums made by atomic adds seed a chaotic iteration: 60 steps of `evolve` and `argmax`.
// Plant: B adds in the opposite order, which changes last bits. Each step at most doubles the error.
// Verdict: no single origin. Error grows smoothly from launch 1, `accumulate`, until the integer that
// `argmax` writes flips. The program prints each step's winner.
#include "../program.h"

constexpr int kCount = 64, kTerms = 4, kSteps = 60;

__global__ void accumulate(float *sums, const float *terms, bool reversed) {
  int term = reversed ? kTerms - 1 - blockIdx.x : blockIdx.x;
  atomicAdd(&sums[threadIdx.x], terms[term * kCount + threadIdx.x] / kTerms);
}

// A tent map on [0.5, 1.5]: it stretches every distance by the same factor.
__global__ void evolve(float *x) { x[threadIdx.x] = 1.4f - 1.7f * fabsf(x[threadIdx.x] - 1); }

__global__ void argmax(int *winner, const float *x) {
  int best = 0;
  for (int i = 1; i < kCount; ++i) best = x[i] > x[best] ? i : best;
  *winner = best;
}

int main(int, char **argv) {
  float *terms = upload(samples(kTerms * kCount)), *x = zeros<float>(kCount);
  int *winners = zeros<int>(kSteps);
  accumulate<<<kTerms, kCount>>>(x, terms, given(argv, "bad"));
  for (int step = 0; step < kSteps; ++step) {
    evolve<<<1, kCount>>>(x);
    argmax<<<1, 1>>>(winners + step, x);
  }
  for (int winner : download(winners, kSteps)) printf("%d ", winner);
  puts("");
}
