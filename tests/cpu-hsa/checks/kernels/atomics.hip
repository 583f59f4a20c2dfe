// Atomics on global and shared memory, from two streams at once.
#include "../check.h"

struct Totals {
  int count, largest, winners, flag, shared;
  unsigned wrapped;
  float real;
  unsigned long long wide;
};

__global__ void tally(Totals *t) {
  __shared__ int local;
  if (threadIdx.x == 0) local = 0;
  __syncthreads();
  atomicAdd(&local, 1);
  atomicAdd(&t->count, 1);
  atomicMax(&t->largest, int(global_id()));
  atomicInc(&t->wrapped, 999);
  atomicAdd(&t->real, 0.5f);
  atomicAdd(&t->wide, 1ull << 32);
  if (atomicCAS(&t->flag, 0, 1) == 0) atomicAdd(&t->winners, 1);
  __syncthreads();
  if (threadIdx.x == 0) atomicAdd(&t->shared, local);
}

int main() {
  const int n = 2 * 512 * 256;
  Totals *device = zeros<Totals>(1);
  hipStream_t streams[2];
  for (auto &stream : streams) HIP(hipStreamCreate(&stream));
  for (auto &stream : streams) tally<<<512, 256, 0, stream>>>(device);
  HIP(hipDeviceSynchronize());
  Totals t = download(device, 1)[0];
  EXPECT(t.count == n && t.shared == n && t.largest == n / 2 - 1 && t.winners == 1);
  EXPECT(t.wrapped == n % 1000 && t.real == n / 2 && t.wide == (1ull << 32) * n);
}
