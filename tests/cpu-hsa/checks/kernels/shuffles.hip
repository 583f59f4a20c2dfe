// Shuffles and ballots, including in divergent code.
#include "../check.h"

struct Result {
  int sum, rounds;
  unsigned long long odd, after;
};

// Each vote is a different run-time value: clang 15 merges ballots with equal arguments.
__global__ void exchange(Result *results, int rounds, int4 yes) {
  Result r{int(threadIdx.x), 0, 0, 0};
  for (int step = warpSize / 2; step; step /= 2) r.sum += __shfl_xor(r.sum, step);
  if (threadIdx.x % 2) r.odd = __ballot(yes.x);
  for (int i = 0; i < rounds; ++i) {
    r.rounds += __popcll(__ballot(yes.y + i));
    if (threadIdx.x % 4 == i % 4) r.rounds += __popcll(__ballot(yes.z + i));
  }
  for (unsigned i = 0; i < threadIdx.x % 3; ++i) r.after |= __ballot(i == rounds);
  r.after |= __ballot(yes.w);
  results[threadIdx.x] = r;
}

int main() {
  int wave;
  HIP(hipDeviceGetAttribute(&wave, hipDeviceAttributeWarpSize, 0));
  unsigned long long all = ~0ull >> (64 - wave);
  Result *device = zeros<Result>(128);
  exchange<<<1, 128>>>(device, 8, make_int4(1, 1, 1, 1));
  auto results = download(device, 128);
  for (int i = 0; i < 128; ++i) {
    EXPECT(results[i].sum == i / wave * wave * wave + wave * (wave - 1) / 2);
    EXPECT(results[i].odd == (i % 2 ? all & 0xaaaaaaaaaaaaaaaa : 0));
    EXPECT(results[i].rounds == 8 * wave + 2 * wave / 4);
    EXPECT(results[i].after == all);
  }
}
