// Generates tokens in bfloat16, with a cache that grows. The host picks each token and uploads it.
// Kernels take void pointers, as a library's do.
#include <hip/hip_bfloat16.h>

#include "app.h"

using Brain = hip_bfloat16;
constexpr int kWidth = 64, kWords = 64, kLength = 12;

__device__ float at(const void *array, int i) { return static_cast<const Brain *>(array)[i]; }
__device__ Brain &slot(void *array, int i) { return static_cast<Brain *>(array)[i]; }

__global__ void look_up(const void *table, const int *token, void *x, int position) {
  Output put;
  int i = threadIdx.x;
  put(slot(x, i), at(table, unsigned(*token) % kWords * kWidth + i) + 0.3f * sinf(position * (i + 1) * 0.1f));
}

__global__ void gemv(const void *w, const void *x, void *y) {
  Output put;
  float sum = 0;
  for (int j = 0; j < kWidth; ++j) sum += at(w, threadIdx.x * kWidth + j) * at(x, j);
  put(slot(y, threadIdx.x), sum);
}

// Each lane's share is rounded before the shares are added.
__global__ void gemv_by_lanes(const void *w, const void *x, void *y) {
  Output put;
  int row = thread_index() / 4, lane = thread_index() % 4;
  float sum = 0;
  for (int j = lane; j < kWidth; j += 4) sum += at(w, row * kWidth + j) * at(x, j);
  sum = Brain(sum);
  sum += __shfl_xor(sum, 1);
  sum += __shfl_xor(sum, 2);
  if (lane == 0) put(slot(y, row), sum);
}

__global__ void attend(const void *query, const void *keys, const void *values, void *out, int length,
                       float scale) {
  Output put;
  float total = 0, sum = 0;
  for (int t = 0; t < length; ++t) {
    float weight = expf(scale * block_sum(at(query, threadIdx.x) * at(keys, t * kWidth + threadIdx.x)));
    total += weight, sum += weight * at(values, t * kWidth + threadIdx.x);
  }
  put(slot(out, threadIdx.x), sum / total);
}

__global__ void residual(void *x, const void *branch) {
  Output put;
  put(slot(x, threadIdx.x), at(x, threadIdx.x) + at(branch, threadIdx.x));
}

__device__ float normalised(float value) {
  float centred = value - block_sum(value) / kWidth;
  return centred * rsqrtf(block_sum(centred * centred) / kWidth + 1e-5f);
}

__global__ void layer_norm(void *x) {
  Output put;
  put(slot(x, threadIdx.x), normalised(at(x, threadIdx.x)));
}

__global__ void residual_norm(void *x, const void *branch) {
  Output put;
  put(slot(x, threadIdx.x), normalised(at(x, threadIdx.x) + at(branch, threadIdx.x)));
}

int main(int argc, char **argv) {
  start(argc, argv);
  auto matrix = [](double size) { return to_device(random_values<Brain>(kWidth * kWidth, -size, size)); };
  Brain *table = matrix(1), *to_key = matrix(0.3), *to_value = matrix(0.4), *head = matrix(0.3);
  Brain *keys = allocate<Brain>(2 * kLength * kWidth), *values = keys + kLength * kWidth;
  Brain *x = allocate<Brain>(kWidth), *branch = allocate<Brain>(kWidth), *logits = allocate<Brain>(kWords);
  int *token = allocate<int>(1), next = uniform(0, kWords);
  const Grid row = {1, kWidth};
  auto project = [&](const Brain *w, Brain *y) {
    if (changed("algorithm"))
      LAUNCH(gemv_by_lanes, cover(4 * kWidth), w, x, y);
    else
      LAUNCH(gemv, row, w, x, y);
  };
  for (int position = 0; position < kLength; ++position) {
    upload(token, {next});
    LAUNCH(look_up, row, table, token, x, position);
    project(to_key, keys + position * kWidth);
    project(to_value, values + position * kWidth);
    LAUNCH(attend, row, x, keys, values, branch, position + 1, 0.125f);
    if (changed("fusion")) {
      LAUNCH(residual_norm, row, x, branch);
    } else {
      LAUNCH(residual, row, x, branch);
      LAUNCH(layer_norm, row, x);
    }
    project(head, logits);
    auto host = download(logits, kWords);
    next = std::max_element(host.begin(), host.end(), [](float a, float b) { return a < b; }) - host.begin();
    printf("%d ", next);
  }
  puts("");
}
