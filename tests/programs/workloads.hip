// What scripts/bench measures. Usage: workloads SCENARIO COUNT. It prints the seconds that its loop took.
#include <algorithm>
#include <chrono>

#include "program.h"

namespace {

size_t count;

__global__ void bump(float *values) { values[0] += 1; }

// The count tells that its operand is one array, and no pool.
__global__ void glance(float *, size_t) {}

__global__ void randomise(float *values, size_t size, size_t share, unsigned long long seed) {
  size_t first = blockIdx.x * blockDim.x * share + threadIdx.x;
  for (size_t i = first; i < first + blockDim.x * share && i < size; i += blockDim.x) {
    unsigned long long mixed = (i + seed * size) * 0x9e3779b97f4a7c15ull;
    mixed = (mixed ^ mixed >> 31) * 0xbf58476d1ce4e5b9ull;
    values[i] = (mixed >> 32) / 4294967296.f - 0.5f;
  }
}

// The first round pays for loading code, and is not timed.
template <class Step>
void time_loop(Step step) {
  step(0);
  HIP(hipDeviceSynchronize());
  auto start = std::chrono::steady_clock::now();
  for (size_t i = 1; i < count; ++i) step(i);
  HIP(hipDeviceSynchronize());
  printf("%f\n", std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
}

void launches() {
  float *values = zeros<float>(64);
  time_loop([&](size_t) { bump<<<1, 1>>>(values); });
}

void floor_of_launches() {
  float *values = zeros<float>(64), copy[64];
  time_loop([&](size_t) {
    bump<<<1, 1>>>(values);
    HIP(hipDeviceSynchronize());
    HIP(hipMemcpy(copy, values, sizeof copy, hipMemcpyDeviceToHost));
  });
}

__global__ void hold(volatile int *released) {
  while (!*released) __builtin_amdgcn_s_sleep(1);
}

// Only the launch calls are timed, in bursts too short to fill a queue, and the median burst counts.
// The device is held meanwhile, or the cost of waking it would depend on the pace of the launches.
void bursts() {
  constexpr size_t kBurst = 200;
  float *values = zeros<float>(64);
  std::vector<double> seconds;
  int *released;
  HIP(hipHostMalloc(&released, sizeof *released));
  for (size_t done = 0; done < count; done += kBurst) {
    *released = 0;
    hold<<<1, 1>>>(released);
    auto start = std::chrono::steady_clock::now();
    for (size_t i = 0; i < kBurst; ++i) bump<<<1, 1>>>(values);
    seconds.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    __atomic_store_n(released, 1, __ATOMIC_RELEASE);
    HIP(hipDeviceSynchronize());
  }
  std::sort(seconds.begin(), seconds.end());
  printf("%f\n", seconds[seconds.size() / 2] / kBurst * count);
}

// Each round makes 256 MiB.
void fresh_floats() {
  constexpr size_t kSize = 64 << 20, kBlocks = 1024;
  float *values = fresh<float>(kSize);
  HIP(hipMemset(values, 0, kSize * sizeof(float)));
  time_loop([&](size_t round) { randomise<<<kBlocks, 1>>>(values, kSize, kSize / kBlocks, round); });
}

void huge_operand() {
  float *values = fresh<float>(size_t{1} << 30);
  time_loop([&](size_t) { glance<<<1, 1>>>(values, 1 << 27); });
}

// Here the count is the pool's size in MiB. The launches are spread over all of it.
void pool() {
  constexpr size_t kLaunches = 200, kTouched = 1024;
  size_t size = (count << 20) / sizeof(float), stride = size / kLaunches / kTouched * kTouched;
  float *values = fresh<float>(size);
  count = kLaunches;
  time_loop([&](size_t i) { add<<<4, kTouched / 4>>>(values + i * stride, 1.f + i); });
}

}  // namespace

int main(int argc, char **argv) {
  EXPECT(argc == 3);
  count = strtoull(argv[2], nullptr, 10);
  return run_scenario(argv, {{"launches", launches},
                             {"floor", floor_of_launches},
                             {"bursts", bursts},
                             {"fresh_floats", fresh_floats},
                             {"huge_operand", huge_operand},
                             {"pool", pool}});
}
