// Reassociated sums move a near tie, and the host's greedy choice uploads another token.
#include <algorithm>
#include "trial.h"

__global__ void embed(const float *table, const int *token, float *x, int place) {
  x[TID] = table[(*token * 61 + place * 5 + min(TID, 15 - TID) * (place + 2)) % N];
}

__global__ void logits(const float *w, const float *x, float *out) {
  float p[16];  // words 2k and 2k+1 tie in exact arithmetic
  for (int j = 0; j < 16; j++) p[j] = w[TID / 2 * 16 + (TID % 2 ? 15 - j : j)] * x[j];
  float s = 0, t = 0;  // the faulty build sums in two chains, as fast-math may
  for (int j = 0; j < 16; j++) (BAD && j % 2 ? t : s) += p[j];
  out[TID] = s + t;
}

int main() {
  float *weights = device(2 * N), *table = fill(weights), *w = fill(weights + N, 1), *arena = device(),
        *x = arena + 64, *out = arena + 256, *host;
  int token = 1, *input = (int *)arena;
  OK(hipHostMalloc(&host, 128 * 4));
  for (int step = 0; step < 12; step++) {
    OK(hipMemcpy(input, &token, 4, hipMemcpyHostToDevice));
    embed<<<1, 16>>>(table, input, x, step);
    logits<<<1, 128>>>(w, x, out);
    OK(hipMemcpy(host, out, 128 * 4, hipMemcpyDeviceToHost));
    token = std::max_element(host, host + 128) - host;
    printf("%d ", token);
  }
  puts("");
}
