// Trains a two-layer network whose tensors all come from one arena, which each step reuses. Nothing is const.
#include "app.h"

constexpr int kBatch = 16, kIn = 24, kHidden = 32, kOut = 8, kSteps = 6, kSplits = 4;

struct Arena {
  float *base = allocate<float>(8192);
  size_t used = 0;

  float *take(size_t count) {
    used += (count + 63) / 64 * 64;
    return base + used - (count + 63) / 64 * 64;
  }
};

struct Shape {
  int m, n, k;
  int a_row, a_k, b_k, b_column;  // Strides
};

__device__ float product(float *a, float *b, Shape s, int i, int from, int to) {
  float sum = 0;
  for (int k = from; k < to; ++k)
    sum += a[i / s.n * s.a_row + k * s.a_k] * b[k * s.b_k + i % s.n * s.b_column];
  return sum;
}

__global__ void gemm(float *a, float *b, float *c, Shape s) {
  Output put;
  if (int i = thread_index(); i < s.m * s.n) put(c[i], product(a, b, s, i, 0, s.k));
}

__global__ void gemm_slices(float *a, float *b, float *slices, Shape s) {
  Output put;
  int i = thread_index(), slice = i / (s.m * s.n), depth = s.k / kSplits;
  if (slice < kSplits) put(slices[i], product(a, b, s, i % (s.m * s.n), slice * depth, (slice + 1) * depth));
}

__global__ void sum_slices(float *slices, float *c, int size) {
  Output put;
  int i = thread_index();
  if (i >= size) return;
  float sum = 0;
  for (int slice = 0; slice < kSplits; ++slice) sum += slices[slice * size + i];
  put(c[i], sum);
}

__global__ void add_bias(float *h, float *bias) {
  Output put;
  put(h[thread_index()], h[thread_index()] + bias[thread_index() % kHidden]);
}

__global__ void activate(float *h) {
  Output put;
  put(h[thread_index()], tanhf(h[thread_index()]));
}

__global__ void bias_and_activate(float *h, float *bias) {
  Output put;
  put(h[thread_index()], tanhf(h[thread_index()] + bias[thread_index() % kHidden]));
}

__global__ void squared_error(float *y, float *target, float *dy, float *loss, float weight) {
  Output put;
  int i = thread_index();
  float error = y[i] - target[i];
  put(dy[i], 2 * weight * error);
  float sum = block_sum(weight * error * error);
  if (threadIdx.x == 0) put.add(*loss, sum);
}

__global__ void activate_backward(float *dh, float *h) {
  Output put;
  int i = thread_index();
  put(dh[i], dh[i] * (1 - h[i] * h[i]));
}

__global__ void descend(float *weights, float *gradient, float rate) {
  Output put;
  put(weights[thread_index()], weights[thread_index()] - rate * gradient[thread_index()]);
}

// The slices come from the arena and go back at once, so later tensors lie on their remains.
float *multiply(Arena &arena, float *a, float *b, Shape s) {
  float *c = arena.take(s.m * s.n);
  if (!changed("algorithm")) {
    LAUNCH(gemm, cover(s.m * s.n), a, b, c, s);
    return c;
  }
  float *slices = arena.base + arena.used;
  LAUNCH(gemm_slices, cover(kSplits * s.m * s.n), a, b, slices, s);
  LAUNCH(sum_slices, cover(s.m * s.n), slices, c, s.m * s.n);
  return c;
}

int main(int argc, char **argv) {
  start(argc, argv);
  Arena arena;
  auto random_tensor = [&](int count, double size) {
    float *tensor = arena.take(count);
    upload(tensor, random_values<float>(count, -size, size));
    return tensor;
  };
  float *w1 = random_tensor(kIn * kHidden, 0.3), *bias = random_tensor(kHidden, 0.2);
  float *w2 = random_tensor(kHidden * kOut, 0.3);
  size_t parameters = arena.used;
  for (int step = 0; step < kSteps; ++step) {
    arena.used = parameters;
    float *x = random_tensor(kBatch * kIn, 1), *target = random_tensor(kBatch * kOut, 1);
    float *h = multiply(arena, x, w1, {kBatch, kHidden, kIn, kIn, 1, kHidden, 1});
    if (changed("fusion")) {
      LAUNCH(bias_and_activate, cover(kBatch * kHidden), h, bias);
    } else {
      LAUNCH(add_bias, cover(kBatch * kHidden), h, bias);
      LAUNCH(activate, cover(kBatch * kHidden), h);
    }
    float *y = multiply(arena, h, w2, {kBatch, kOut, kHidden, kHidden, 1, kOut, 1});
    float *dy = arena.take(kBatch * kOut), *loss = arena.take(1);
    clear(loss, 1);
    LAUNCH(squared_error, cover(kBatch * kOut), y, target, dy, loss, 1.f / kBatch);
    float *dh = multiply(arena, dy, w2, {kBatch, kHidden, kOut, kOut, 1, 1, kOut});
    LAUNCH(activate_backward, cover(kBatch * kHidden), dh, h);
    float *dw2 = multiply(arena, h, dy, {kHidden, kOut, kBatch, 1, kHidden, kOut, 1});
    LAUNCH(descend, cover(kHidden * kOut), w2, dw2, 0.1f);
    float *dw1 = multiply(arena, x, dh, {kIn, kHidden, kBatch, 1, kIn, kHidden, 1});
    LAUNCH(descend, cover(kIn * kHidden), w1, dw1, 0.1f);
    print_sum("loss", loss, 1);
  }
  print_sum("w1", w1, kIn * kHidden);
  print_sum("w2", w2, kHidden * kOut);
}
