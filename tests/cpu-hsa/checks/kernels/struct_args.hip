// Arguments of mixed size and alignment, passed by value, on a three-dimensional grid.
#include "../check.h"

struct Params {
  char tag;
  double scale;
  short table[5];
  double *out;
};
struct Empty {};

__global__ void combine(bool on, Params p, char c, Empty, float4 v, short s, long l) {
  unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  unsigned i = block * 24 + thread;
  p.tag += i % 2;  // Each thread has its own copy.
  if (on) p.out[i] = p.tag + p.scale * p.table[i % 5] + c + v.w + s + l;
}

int main() {
  Params p{3, 0.5, {2, 4, 6, 8, 10}, zeros<double>(12 * 24)};
  combine<<<dim3(2, 3, 2), dim3(4, 3, 2)>>>(true, p, 10, {}, make_float4(0, 0, 0, 100), 1000, 1L << 40);
  auto result = download(p.out, 12 * 24);
  for (unsigned i = 0; i < result.size(); ++i)
    EXPECT(result[i] == 3 + i % 2 + (i % 5 + 1) + 1110 + (1L << 40));
}
