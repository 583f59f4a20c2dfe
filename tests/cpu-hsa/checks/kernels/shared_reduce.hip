// Static and dynamic shared memory with __syncthreads.
#include "../check.h"

__global__ void reduce(const int *in, int *sums) {
  __shared__ int partial[1024];
  partial[threadIdx.x] = in[global_id()];
  for (unsigned step = blockDim.x / 2; step; step /= 2) {
    __syncthreads();
    if (threadIdx.x < step) partial[threadIdx.x] += partial[threadIdx.x + step];
  }
  if (threadIdx.x == 0) sums[blockIdx.x] = partial[0];
}

__global__ void reverse(int *values) {
  extern __shared__ int copy[];
  copy[threadIdx.x] = values[threadIdx.x];
  __syncthreads();
  values[threadIdx.x] = copy[blockDim.x - 1 - threadIdx.x];
}

int main() {
  int *in = upload(sequence<int>(8 * 1024)), *sums = zeros<int>(8);
  reduce<<<8, 1024>>>(in, sums);
  auto result = download(sums, 8);
  for (int b = 0; b < 8; ++b) EXPECT(result[b] == b * 1024 * 1024 + 1023 * 512);
  reverse<<<1, 200, 200 * sizeof(int)>>>(in);
  result = download(in, 200);
  for (int i = 0; i < 200; ++i) EXPECT(result[i] == 199 - i);
}
