// k-means with integer labels. The host stops once no label has changed.
#include "app.h"

constexpr int kPoints = 400, kDimensions = 4, kClusters = 7;

template <class Distance>
__device__ int closest(Distance distance) {
  int best = 0;
  for (int c = 1; c < kClusters; ++c)
    if (distance(c) < distance(best)) best = c;
  return best;
}

__global__ void assign(const float *points, const float *centres, int *labels, int *moved) {
  Output put;
  int i = thread_index();
  if (i >= kPoints) return;
  int best = closest([&](int c) {
    float sum = 0;
    for (int d = 0; d < kDimensions; ++d) {
      float gap = points[i * kDimensions + d] - centres[c * kDimensions + d];
      sum += gap * gap;
    }
    return sum;
  });
  if (best != labels[i]) put.add(*moved, 1);
  put(labels[i], best);
}

__global__ void accumulate(const float *points, const int *labels, float *sums, int *counts) {
  Output put;
  int i = thread_index();
  if (i >= kPoints) return;
  unsigned c = unsigned(labels[i]) % kClusters;
  for (int d = 0; d < kDimensions; ++d) put.add(sums[c * kDimensions + d], points[i * kDimensions + d]);
  put.add(counts[c], 1);
}

__global__ void average(const float *sums, const int *counts, float *centres) {
  Output put;
  int i = thread_index();
  if (i < kClusters * kDimensions && counts[i / kDimensions])
    put(centres[i], sums[i] / counts[i / kDimensions]);
}

__global__ void centre_by_block(const float *points, const int *labels, float *centres) {
  Output put;
  for (int d = 0; d < kDimensions; ++d) {
    float sum = 0, count = 0;
    for (int i = threadIdx.x; i < kPoints; i += blockDim.x)
      if (labels[i] == blockIdx.x) sum += points[i * kDimensions + d], ++count;
    sum = block_sum(sum), count = block_sum(count);
    if (threadIdx.x == 0 && count) put(centres[blockIdx.x * kDimensions + d], sum / count);
  }
}

__global__ void standardise(float *points, float scale, float offset) {
  Output put;
  if (int i = thread_index(); i < kPoints * kDimensions) put(points[i], points[i] * scale + offset);
}

int main(int argc, char **argv) {
  start(argc, argv);
  float *points = to_device(random_values<float>(kPoints * kDimensions, 0, 255));
  float *centres = to_device(random_values<float>(kClusters * kDimensions, -1, 1));
  float *sums = allocate<float>(kClusters * kDimensions);
  int *labels = allocate<int>(kPoints), *counts = allocate<int>(kClusters), *moved = allocate<int>(1);
  LAUNCH(standardise, cover(kPoints * kDimensions), points, 1 / 73.6f, -1.73f);
  clear(labels, kPoints);
  int rounds = 0;
  for (; rounds < 25; ++rounds) {
    clear(moved, 1);
    LAUNCH(assign, cover(kPoints), points, centres, labels, moved);
    if (!download(moved, 1)[0]) break;
    if (changed("algorithm")) {
      LAUNCH(centre_by_block, blocks(kClusters), points, labels, centres);
    } else {
      clear(sums, kClusters * kDimensions), clear(counts, kClusters);
      LAUNCH(accumulate, cover(kPoints), points, labels, sums, counts);
      LAUNCH(average, cover(kClusters * kDimensions), sums, counts, centres);
    }
  }
  printf("%d rounds\n", rounds);
  print_sum("labels", labels, kPoints);
  print_sum("centres", centres, kClusters * kDimensions);
}
