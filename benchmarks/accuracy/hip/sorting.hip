// Sorts events by key with a radix sort, and takes a running sum of their weights in that order.
// The histograms have a column for each block, so another block size changes them altogether.
#include "app.h"

constexpr int kCount = 512, kBits = 3, kDigits = 1 << kBits, kKeyBits = 12, kBatches = 3;

__device__ int digit(unsigned key, int shift) { return key >> shift & (kDigits - 1); }

__global__ void number(unsigned *order) {
  Output put;
  put(order[thread_index()], thread_index());
}

__global__ void histogram(const unsigned *keys, int shift, unsigned *counts) {
  Output put;
  put.add(counts[digit(keys[thread_index()], shift) * gridDim.x + blockIdx.x], 1u);
}

__global__ void offsets_of(const unsigned *counts, int n, unsigned *offsets) {
  Output put;
  unsigned sum = 0;
  for (int k = 0; k < min(thread_index(), n); ++k) sum += counts[k];
  if (thread_index() < n) put(offsets[thread_index()], sum);
}

__global__ void scatter(const unsigned *keys, const unsigned *order, const unsigned *offsets, int shift,
                        unsigned *next_keys, unsigned *next_order) {
  Output put;
  int i = thread_index(), mine = digit(keys[i], shift);
  unsigned place = offsets[mine * gridDim.x + blockIdx.x];
  for (int k = blockIdx.x * blockDim.x; k < i; ++k) place += digit(keys[k], shift) == mine;
  put(next_keys[place % kCount], keys[i]);
  put(next_order[place % kCount], order[i]);
}

__global__ void gather(const float *weights, const unsigned *order, float *sorted, float unit) {
  Output put;
  put(sorted[thread_index()], unit * weights[order[thread_index()] % kCount] + 0.01f);
}

__global__ void scan_blocks(const float *in, float *out, float *totals) {
  Output put;
  __shared__ float sums[128];
  int t = threadIdx.x;
  sums[t] = in[thread_index()];
  for (int step = 1; step < blockDim.x; step *= 2) {
    __syncthreads();
    float earlier = t >= step ? sums[t - step] : 0;
    __syncthreads();
    sums[t] += earlier;
  }
  put(out[thread_index()], sums[t]);
  if (t == blockDim.x - 1) put(totals[blockIdx.x], sums[t]);
}

__global__ void add_totals(float *out, const float *totals) {
  Output put;
  float sum = 0;
  for (int block = 0; block < blockIdx.x; ++block) sum += totals[block];
  put(out[thread_index()], out[thread_index()] + sum);
}

__global__ void scan_directly(const float *in, float *out) {
  Output put;
  float sum = 0;
  for (int k = 0; k <= thread_index(); ++k) sum += in[k];
  put(out[thread_index()], sum);
}

int main(int argc, char **argv) {
  start(argc, argv);
  unsigned *keys = allocate<unsigned>(2 * kCount), *next_keys = keys + kCount;
  unsigned *order = allocate<unsigned>(2 * kCount), *next_order = order + kCount;
  float *weights = allocate<float>(kCount), *sorted = allocate<float>(kCount);
  float *running = allocate<float>(kCount);
  int columns = kCount / block_size(), bins = kDigits * columns;
  for (int batch = 0; batch < kBatches; ++batch) {
    unsigned *counts = allocate<unsigned>(bins), *offsets = allocate<unsigned>(bins);
    float *totals = allocate<float>(columns);
    upload(keys, random_values<unsigned>(kCount, 0, 1 << kKeyBits));
    upload(weights, random_values<float>(kCount, 0, 1));
    LAUNCH(number, cover(kCount), order);
    for (int shift = 0; shift < kKeyBits; shift += kBits) {
      clear(counts, bins);
      LAUNCH(histogram, cover(kCount), keys, shift, counts);
      LAUNCH(offsets_of, cover(bins), counts, bins, offsets);
      LAUNCH(scatter, cover(kCount), keys, order, offsets, shift, next_keys, next_order);
      std::swap(keys, next_keys), std::swap(order, next_order);
    }
    LAUNCH(gather, cover(kCount), weights, order, sorted, 1.7f);
    if (changed("algorithm")) {
      LAUNCH(scan_directly, cover(kCount), sorted, running);
    } else {
      LAUNCH(scan_blocks, cover(kCount), sorted, running, totals);
      LAUNCH(add_totals, cover(kCount), running, totals);
    }
    print_sum("keys", keys, kCount);
    print_sum("running", running, kCount);
    for (void *scratch : {(void *)counts, (void *)offsets, (void *)totals}) HIP(hipFree(scratch));
  }
}
