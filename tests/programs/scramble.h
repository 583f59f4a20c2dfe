// Work that makes a recording large.
#pragma once

#include "program.h"

__host__ __device__ inline unsigned long next_random(unsigned long x) {
  return x * 6364136223846793005 + 1442695040888963407;
}

__global__ void scramble(unsigned long *words, int count, unsigned long seed) {
  for (int i = 0; i < count; ++i) words[i] = seed = next_random(seed);
}

// Each launch fills 1 MiB with new values that do not compress.
inline void churn(int launches) {
  constexpr int kWords = 1 << 17;
  auto words = zeros<unsigned long>(kWords);
  for (int seed = 1; seed <= launches; ++seed) scramble<<<1, 1>>>(words, kWords, seed);
  EXPECT(download(words, 1)[0] == next_random(launches));
}
