// PageRank by sparse products. It runs until the change is down to rounding, so the count of steps varies.
#include "app.h"

constexpr int kPages = 300;

__global__ void share(const float *rank, const int *degree, float *shares) {
  Output put;
  if (int i = thread_index(); i < kPages) put(shares[i], rank[i] / degree[i]);
}

__global__ void gather_rows(const int *starts, const int *sources, const float *shares, float *sums) {
  Output put;
  int page = thread_index();
  if (page >= kPages) return;
  float sum = 0;
  for (int k = starts[page]; k < starts[page + 1]; ++k) sum += shares[sources[k]];
  put(sums[page], sum);
}

__global__ void scatter_links(int links, const int *targets, const int *sources, const float *shares,
                              float *sums) {
  Output put;
  if (int k = links - 1 - thread_index(); k >= 0) put.add(sums[targets[k]], shares[sources[k]]);
}

__global__ void damp(float *sums, float damping) {
  Output put;
  if (int i = thread_index(); i < kPages) put(sums[i], (1 - damping) / kPages + damping * sums[i]);
}

__global__ void distance(const float *a, const float *b, float *total) {
  Output put;
  int i = thread_index();
  float sum = block_sum(i < kPages ? fabsf(a[i] - b[i]) : 0.f);
  if (threadIdx.x == 0) put.add(*total, sum);
}

__global__ void damp_and_distance(float *sums, const float *rank, float *total, float damping) {
  Output put;
  int i = thread_index();
  if (i < kPages) put(sums[i], (1 - damping) / kPages + damping * sums[i]);
  float sum = block_sum(i < kPages ? fabsf(sums[i] - rank[i]) : 0.f);
  if (threadIdx.x == 0) put.add(*total, sum);
}

int main(int argc, char **argv) {
  start(argc, argv);
  std::vector<int> host_starts{0}, host_sources, host_targets, host_degree(kPages);
  for (int page = 0; page < kPages; ++page) {
    for (int k = 0, links = 2 + 60 / (1 + page % 50); k < links; ++k) {
      host_sources.push_back(k ? int(uniform(0, kPages)) : (page + 1) % kPages);
      host_targets.push_back(page);
      ++host_degree[host_sources.back()];
    }
    host_starts.push_back(host_sources.size());
  }
  int *starts = to_device(host_starts), *sources = to_device(host_sources);
  int *targets = to_device(host_targets), *degree = to_device(host_degree), links = host_sources.size();
  float *rank = to_device(std::vector<float>(kPages, 1.f / kPages)), *next = allocate<float>(kPages);
  float *shares = allocate<float>(kPages), *total = allocate<float>(1), change = 1;
  int steps = 0;
  for (; steps < 40 && change > 3e-8f; ++steps) {
    LAUNCH(share, cover(kPages), rank, degree, shares);
    if (changed("algorithm")) {
      clear(next, kPages);
      LAUNCH(scatter_links, cover(links), links, targets, sources, shares, next);
    } else {
      LAUNCH(gather_rows, cover(kPages), starts, sources, shares, next);
    }
    clear(total, 1);
    if (changed("fusion")) {
      LAUNCH(damp_and_distance, cover(kPages), next, rank, total, 0.85f);
    } else {
      LAUNCH(damp, cover(kPages), next, 0.85f);
      LAUNCH(distance, cover(kPages), next, rank, total);
    }
    change = download(total, 1)[0];
    std::swap(rank, next);
  }
  printf("%d steps\n", steps);
  print_sum("rank", rank, kPages);
}
