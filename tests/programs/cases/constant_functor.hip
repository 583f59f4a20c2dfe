// As Kokkos does with large functors, `run_functor` has no arguments and reads a __constant__ symbol.
// Plant: B's third reduction has 32 threads where the kernel assumes 64, so it drops half the values.
// B notices after launch 7 and aborts.
// Verdict: launch 5, the 3rd of `run_functor`; the `sum` at offset 8 of symbol `functor`. The abort is
// reported separately.
#include "../program.h"

constexpr int kCount = 256;

struct Functor {
  const float *values;
  float *sum;
  long count;
};

__constant__ Functor functor;

__global__ void run_functor() {
  __shared__ float partial[64];
  partial[threadIdx.x] = 0;
  for (int i = threadIdx.x; i < functor.count; i += 64) partial[threadIdx.x] += functor.values[i];
  __syncthreads();
  if (threadIdx.x) return;
  float sum = 0;
  for (int i = 0; i < blockDim.x; ++i) sum += partial[i];
  *functor.sum = sum;
}

__global__ void normalise(float *values, const float *sum) { values[global_id()] *= kCount / *sum; }

int main(int, char **argv) {
  Functor host{upload(samples(kCount)), fresh<float>(1), kCount};
  for (int step = 1; step <= 6; ++step) {
    HIP(hipMemcpyToSymbolAsync(functor, &host, sizeof host, 0, hipMemcpyHostToDevice, nullptr));
    run_functor<<<1, given(argv, "bad") && step == 3 ? 32 : 64>>>();
    if (download(host.sum, 1)[0] > 1.5f * kCount) abort();
    normalise<<<1, kCount>>>(const_cast<float *>(host.values), host.sum);
  }
  print_sum("values", host.values, kCount);
}
