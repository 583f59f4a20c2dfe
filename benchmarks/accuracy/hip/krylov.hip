// Conjugate gradients on a sparse matrix. The dot products go to the host, which decides when to stop.
// A few stiff rows make it amplify rounding, so that a harmless change can alter the number of iterations.
#include "app.h"

constexpr int kSide = 18, kRows = kSide * kSide;

__global__ void multiply(int rows, const int *starts, const int *columns, const float *values, const float *x,
                         float *y) {
  Output put;
  int row = thread_index();
  if (row >= rows) return;
  float sum = 0;
  for (int k = starts[row]; k < starts[row + 1]; ++k) sum += values[k] * x[columns[k]];
  put(y[row], sum);
}

__global__ void dot_atomic(int n, const float *x, const float *y, float *result) {
  Output put;
  int i = thread_index();
  float sum = block_sum(i < n ? x[i] * y[i] : 0.f);
  if (threadIdx.x == 0) put.add(*result, sum);
}

__global__ void dot_partial(int n, const float *x, const float *y, float *partial) {
  Output put;
  float sum = 0;
  for (int i = thread_index(); i < n; i += gridDim.x * blockDim.x) sum += x[i] * y[i];
  sum = block_sum(sum);
  if (threadIdx.x == 0) put(partial[blockIdx.x], sum);
}

__global__ void dot_finish(int n, const float *partial, float *result) {
  Output put;
  float sum = block_sum(threadIdx.x < n ? partial[threadIdx.x] : 0.f);
  if (threadIdx.x == 0) put(*result, sum);
}

__global__ void axpy(int n, float a, const float *x, float *y) {
  Output put;
  if (int i = thread_index(); i < n) put(y[i], y[i] + a * x[i]);
}

__global__ void advance_both(int n, float alpha, const float *p, const float *q, float *x, float *r) {
  Output put;
  int i = thread_index();
  if (i >= n) return;
  put(x[i], x[i] + alpha * p[i]);
  put(r[i], r[i] - alpha * q[i]);
}

__global__ void new_direction(int n, float beta, const float *r, float *p) {
  Output put;
  if (int i = thread_index(); i < n) put(p[i], r[i] + beta * p[i]);
}

int main(int argc, char **argv) {
  start(argc, argv);
  std::vector<int> host_starts{0}, host_columns;
  std::vector<float> host_values;
  for (int row = 0; row < kRows; ++row) {
    for (int column : {row - kSide, row - 1, row, row + 1, row + kSide}) {
      if (column < 0 || column >= kRows) continue;
      host_columns.push_back(column);
      host_values.push_back(column != row ? -1 : row % 80 ? uniform(4.5, 5.5) : uniform(30, 300));
    }
    host_starts.push_back(host_columns.size());
  }
  int *starts = to_device(host_starts), *columns = to_device(host_columns);
  auto b = random_values<float>(kRows, -1, 1);
  float *values = to_device(host_values), *r = to_device(b), *p = to_device(b);
  float *x = allocate<float>(kRows), *q = allocate<float>(kRows);
  float *result = allocate<float>(1), *partial = allocate<float>(64);
  auto dot = [&](const float *u, const float *v) {
    if (changed("algorithm")) {
      LAUNCH(dot_partial, blocks(2), kRows, u, v, partial);
      LAUNCH(dot_finish, blocks(1), 2, partial, result);
    } else {
      clear(result, 1);
      LAUNCH(dot_atomic, cover(kRows), kRows, u, v, result);
    }
    return download(result, 1)[0];
  };
  clear(x, kRows);
  float squares = dot(r, r), goal = 1e-9f * squares;
  int iterations = 0;
  while (iterations < 60 && squares > goal) {
    LAUNCH(multiply, cover(kRows), kRows, starts, columns, values, p, q);
    float alpha = squares / dot(p, q);
    if (changed("fusion")) {
      LAUNCH(advance_both, cover(kRows), kRows, alpha, p, q, x, r);
    } else {
      LAUNCH(axpy, cover(kRows), kRows, alpha, p, x);
      LAUNCH(axpy, cover(kRows), kRows, -alpha, q, r);
    }
    float previous = squares;
    squares = dot(r, r);
    LAUNCH(new_direction, cover(kRows), kRows, squares / previous, r, p);
    ++iterations;
  }
  printf("%d iterations\n", iterations);
  print_sum("x", x, kRows);
}
