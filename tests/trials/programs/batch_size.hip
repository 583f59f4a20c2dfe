// One request runs alone or in a batch; the norm's block size, and so its order of sums, follows the batch.
#include "trial.h"

constexpr int H = 512, ROWS = BAD ? 24 : 8;  // the request is the first 8 rows

__global__ void embed(const float *table, const int *tokens, float *out) {
  out[TID] = table[(tokens[TID / H] * 37 + TID % H) % N];
}

__global__ void row_norm(const float *in, float *out) {
  __shared__ float part[128];
  const float *row = in + blockIdx.x * H;
  float s = 0;
  for (int j = threadIdx.x; j < H; j += blockDim.x) s += row[j] * row[j];
  part[threadIdx.x] = s;
  __syncthreads();
  s = 0;
  for (int j = 0; j < blockDim.x; j++) s += part[j];
  for (int j = threadIdx.x; j < H; j += blockDim.x) out[blockIdx.x * H + j] = row[j] / sqrtf(s / H);
}

__global__ void feed(const float *in, float *h) { h[TID] += in[TID] * in[TID ^ 5]; }

int main() {
  float *table = fill(device()), *pool = device(16 * N), *h = pool, *normed = pool + ROWS * H;
  int host[ROWS], *tokens = device<int>(128);
  for (int i = 0; i < ROWS; i++) host[i] = 3 + i * 7;
  OK(hipMemcpy(tokens, host, sizeof host, hipMemcpyHostToDevice));
  embed<<<ROWS * 4, 128>>>(table, tokens, h);
  int threads = ROWS < 16 ? 128 : 32;
  for (int layer = 0; layer < 3; layer++) {
    row_norm<<<ROWS, threads>>>(h, normed);
    feed<<<ROWS * 4, 128>>>(normed, h);
  }
  return finish(h);
}
