// A row of 1000 values is padded to 1024, in a block that a stream-ordered pool has recycled. `dot`
// multiplies the padding by weights of zero, which is harmless while the padding is finite.
// Three earlier kernels use a block each, alike in all runs; runs differ only in which block comes back.
// Plant: B gets the block of `clear_indices`, whose -1 is NaN as a float. With the argument `harmless`
// the row gets the block of `square`, where the good run gets that of `negate`.
// Verdict: launch 5, `dot`, naming the stale bytes and `clear_indices` as their last writer.
// Good against `harmless` is `same`, though the stale bytes differ.
#include "../program.h"

constexpr int kUsed = 1000, kPadded = 1024, kLanes = 64;

__global__ void negate(float *out, const float *in) { out[global_id()] = -in[global_id()]; }
__global__ void square(float *out, const float *in) { out[global_id()] = in[global_id()] * in[global_id()]; }
__global__ void clear_indices(int *indices) { indices[global_id()] = -1; }

__global__ void load_row(float *row, const float *source) {
  if (global_id() < kUsed) row[global_id()] = source[global_id()];
}

__global__ void dot(float *out, const float *row, const float *weights) {
  float sum = 0;
  for (int i = threadIdx.x; i < kPadded; i += kLanes) sum += row[i] * weights[i];
  out[threadIdx.x] = sum;
}

int main(int, char **argv) {
  auto host_weights = samples(kUsed, 1);
  host_weights.resize(kPadded);
  float *source = upload(samples(kPadded)), *weights = upload(host_weights), *out = fresh<float>(kLanes);
  hipStream_t stream = new_stream();
  void *blocks[3], *row;
  for (void *&block : blocks) HIP(hipMallocAsync(&block, kPadded * sizeof(float), stream));
  negate<<<4, 256, 0, stream>>>((float *)blocks[0], source);
  square<<<4, 256, 0, stream>>>((float *)blocks[1], source);
  clear_indices<<<4, 256, 0, stream>>>((int *)blocks[2]);

  void *recycled = blocks[given(argv, "bad") ? 2 : given(argv, "harmless")];
  HIP(hipFreeAsync(recycled, stream));
  HIP(hipMallocAsync(&row, kPadded * sizeof(float), stream));
  EXPECT(row == recycled);
  load_row<<<4, 256, 0, stream>>>((float *)row, source);
  dot<<<1, kLanes, 0, stream>>>(out, (float *)row, weights);
  HIP(hipStreamSynchronize(stream));
  print_sum("product", out, kLanes);
}
