// `factorise` is noisy: its results vary by about 1e-4 from run to run, well over a float's tolerance.
// Plant: in B it also loses a race, and blocks 3 and 11 come out 50% off. Inputs, scalars and code are
// the same; B asks for the race through the size of its dynamic shared memory.
// Verdict: with a baseline of good runs, launch 2, `factorise`, beyond its noise. Another good run is `same`.
#include <hsa/hsa.h>

#include "../program.h"

constexpr int kBlocks = 16, kBlock = 64, kCount = kBlocks * kBlock;

__global__ void equilibrate(float *matrix) { matrix[global_id()] *= 2; }

__global__ void factorise(float *factors, const float *matrix) {
  auto packet = (const hsa_kernel_dispatch_packet_t *)__builtin_amdgcn_dispatch_ptr();
  bool lost = packet->group_segment_size && blockIdx.x % 8 == 3;
  // cpu-hsa runs threads in a fixed order, so the clock stands in for a GPU's scheduler.
  float noise = unsigned(clock64() * 2654435761u) * 0x1p-32f * 1e-4f;
  factors[global_id()] = sqrtf(matrix[global_id()]) * (lost ? 1.5f : 1 + noise);
}

__global__ void solve(float *x, const float *factors) { x[global_id()] = 1 / factors[global_id()]; }

int main(int, char **argv) {
  float *matrix = upload(samples(kCount)), *factors = fresh<float>(kCount), *x = fresh<float>(kCount);
  equilibrate<<<kBlocks, kBlock>>>(matrix);
  factorise<<<kBlocks, kBlock, given(argv, "bad") ? 4 : 0>>>(factors, matrix);
  solve<<<kBlocks, kBlock>>>(x, factors);
  print_sum("x", x, kCount);
}
