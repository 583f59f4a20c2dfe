// Six layers of a causal transformer in half precision. Products are summed in half within a tile.
#include "app.h"

using Half = _Float16;
constexpr int kTokens = 16, kWidth = 32, kInner = 64, kWords = 48, kLayers = 6, kSplits = 4, kTile = 8;

__global__ void embed(const Half *table, const int *tokens, Half *h) {
  Output put;
  int i = thread_index();
  put(h[i], table[unsigned(tokens[i / kWidth]) % kWords * kWidth + i % kWidth]);
}

__global__ void rms_norm(const Half *h, const Half *gain, Half *out) {
  Output put;
  int i = blockIdx.x * kWidth + threadIdx.x;
  float value = threadIdx.x < kWidth ? float(h[i]) : 0;
  float scale = rsqrtf(block_sum(value * value) / kWidth + 1e-5f);
  if (threadIdx.x < kWidth) put(out[i], float(Half(value * scale)) * float(gain[threadIdx.x]));
}

__device__ float product(const Half *x, const Half *w, int i, int n, int k, int from, int to) {
  float sum = 0;
  for (int tile = from; tile < to; tile += kTile) {
    Half partial = 0;
    for (int j = tile; j < tile + kTile; ++j) partial += x[i / n * k + j] * w[j * n + i % n];
    sum += partial;
  }
  return sum;
}

__global__ void linear(const Half *x, const Half *w, Half *y, int n, int k) {
  Output put;
  put(y[thread_index()], product(x, w, thread_index(), n, k, 0, k));
}

__global__ void linear_slices(const Half *x, const Half *w, Half *slices, int n, int k) {
  Output put;
  int i = thread_index(), from = i / (kTokens * n) * k / kSplits;
  put(slices[i], product(x, w, i % (kTokens * n), n, k, from, from + k / kSplits));
}

__global__ void sum_slices(const Half *slices, Half *y, int size) {
  Output put;
  float sum = 0;
  for (int slice = 0; slice < kSplits; ++slice) sum += float(slices[slice * size + thread_index()]);
  put(y[thread_index()], sum);
}

__device__ float score(const Half *qkv, int query, int key) {
  float sum = 0;
  for (int j = 0; j < kWidth; ++j)
    sum += float(qkv[query * 3 * kWidth + j]) * float(qkv[key * 3 * kWidth + kWidth + j]);
  return sum;
}

__global__ void scores(const Half *qkv, Half *weights, float scale) {
  Output put;
  int i = thread_index(), query = i / kTokens, key = i % kTokens;
  put(weights[i], key <= query ? scale * score(qkv, query, key) : -60000.f);
}

__global__ void softmax(Half *weights) {
  Output put;
  if (thread_index() >= kTokens) return;
  Half *row = weights + thread_index() * kTokens;
  float top = row[0], sum = 0;
  for (int j = 0; j < kTokens; ++j) top = fmaxf(top, row[j]);
  for (int j = 0; j < kTokens; ++j) sum += expf(fmaxf(float(row[j]) - top, -80));
  for (int j = 0; j < kTokens; ++j) put(row[j], expf(fmaxf(float(row[j]) - top, -80)) / sum);
}

__global__ void mix_values(const Half *weights, const Half *qkv, Half *out) {
  Output put;
  int i = thread_index();
  float sum = 0;
  for (int key = 0; key < kTokens; ++key)
    sum += float(weights[i / kWidth * kTokens + key]) * float(qkv[(key * 3 + 2) * kWidth + i % kWidth]);
  put(out[i], sum);
}

__global__ void flash_attention(const Half *qkv, Half *out, float scale) {
  Output put;
  int i = thread_index(), query = i / kWidth;
  float top = -60, total = 0, sum = 0;
  for (int key = 0; key <= query; ++key) {
    float s = scale * score(qkv, query, key), higher = fmaxf(top, s);
    float fade = expf(top - higher), weight = expf(s - higher);
    sum = sum * fade + weight * float(qkv[(key * 3 + 2) * kWidth + i % kWidth]);
    total = total * fade + weight, top = higher;
  }
  put(out[i], sum / total);
}

__global__ void silu(Half *x) {
  Output put;
  float value = x[thread_index()];
  put(x[thread_index()], value / (1 + expf(-value)));
}

__global__ void add(Half *h, const Half *x) {
  Output put;
  put(h[thread_index()], float(h[thread_index()]) + float(x[thread_index()]));
}

int main(int argc, char **argv) {
  start(argc, argv);
  constexpr int kSize = kTokens * kWidth;
  auto weights = [](int count, double size) { return to_device(random_values<Half>(count, -size, size)); };
  struct Layer {
    Half *gain, *qkv, *up, *down;
  } layers[kLayers];
  for (Layer &layer : layers)
    layer = {to_device(random_values<Half>(kWidth, 0.8, 1.2)), weights(3 * kWidth * kWidth, 0.35),
             weights(kWidth * kInner, 0.3), weights(kInner * kWidth, 0.25)};
  Half *table = weights(kWords * kWidth, 1), *head = weights(kWidth * kWords, 0.3);
  int *tokens = to_device(random_values<int>(kTokens, 0, kWords));
  Half *h = allocate<Half>(kSize), *normed = allocate<Half>(kSize), *branch = allocate<Half>(kSize);
  Half *qkv = allocate<Half>(3 * kSize), *inner = allocate<Half>(kTokens * kInner);
  Half *attention = allocate<Half>(kTokens * kTokens), *workspace = allocate<Half>(kSplits * 3 * kSize);
  Half *logits = allocate<Half>(kTokens * kWords);
  auto project = [&](const Half *x, const Half *w, Half *y, int n, int k) {
    if (changed("algorithm")) {
      LAUNCH(linear_slices, cover(kSplits * kTokens * n), x, w, workspace, n, k);
      LAUNCH(sum_slices, cover(kTokens * n), workspace, y, kTokens * n);
    } else {
      LAUNCH(linear, cover(kTokens * n), x, w, y, n, k);
    }
  };
  LAUNCH(embed, cover(kSize), table, tokens, h);
  for (const Layer &layer : layers) {
    LAUNCH(rms_norm, blocks(kTokens), h, layer.gain, normed);
    project(normed, layer.qkv, qkv, 3 * kWidth, kWidth);
    if (changed("fusion")) {
      LAUNCH(flash_attention, cover(kSize), qkv, branch, 1 / sqrtf(kWidth));
    } else {
      LAUNCH(scores, cover(kTokens * kTokens), qkv, attention, 1 / sqrtf(kWidth));
      LAUNCH(softmax, cover(kTokens), attention);
      LAUNCH(mix_values, cover(kSize), attention, qkv, branch);
    }
    LAUNCH(add, cover(kSize), h, branch);
    LAUNCH(rms_norm, blocks(kTokens), h, layer.gain, normed);
    project(normed, layer.up, inner, kInner, kWidth);
    LAUNCH(silu, cover(kTokens * kInner), inner);
    project(inner, layer.down, branch, kWidth, kInner);
    LAUNCH(add, cover(kSize), h, branch);
  }
  project(h, head, logits, kWords, kWidth);
  print_sum("logits", logits, kTokens * kWords);
}
