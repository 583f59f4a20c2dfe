// The host feeds two batches through one pinned buffer. `consume` is queued behind a slow kernel.
// Plant: B refills the buffer without waiting, so the pending `consume` reads the second batch. A tracer
// that waits after each launch cures that, and B then prints what A prints.
// Verdict: a race in B, between `consume` and the host.
#include "../program.h"

constexpr int kCount = 256;
constexpr long kSlowTicks = 200'000'000;

__global__ void slow() {
  for (long start = clock64(); clock64() - start < kSlowTicks;) __builtin_amdgcn_s_sleep(1);
}

__global__ void consume(float *total, const float *batch) { total[global_id()] += batch[global_id()]; }

int main(int, char **argv) {
  float *total = zeros<float>(kCount), *pinned;
  HIP(hipHostMalloc(&pinned, kCount * sizeof(float)));
  hipStream_t stream = new_stream();
  for (int batch = 1; batch <= 2; ++batch) {
    std::fill_n(pinned, kCount, batch);
    slow<<<1, 1, 0, stream>>>();
    consume<<<1, kCount, 0, stream>>>(total, pinned);
    if (!given(argv, "bad")) HIP(hipStreamSynchronize(stream));
  }
  HIP(hipStreamSynchronize(stream));
  print_sum("total", total, kCount);
}
