// Solves a dense system in place, by elimination with pivoting. Columns are padded, kernels get pointers into
// the middle of the matrix, and nothing is const.
#include "app.h"

constexpr int kOrder = 26, kLeading = 32;

__global__ void find_pivot(float *column, int rows, int *pivot) {
  Output put;
  int best = 0;
  for (int i = 1; i < rows; ++i)
    if (fabsf(column[i]) > fabsf(column[best])) best = i;
  put(*pivot, best);
}

__global__ void swap_rows(float *row, int rows, int *pivot) {
  Output put;
  if (thread_index() > kOrder) return;
  float *mine = row + thread_index() * kLeading, *other = mine + unsigned(*pivot) % rows;
  float values[] = {*other, *mine};
  for (int k = 0; k < 2; ++k) put(k ? *other : *mine, values[k]);
}

__global__ void divide_column(float *corner, int rows) {
  Output put;
  if (int i = thread_index() + 1; i < rows) put(corner[i], corner[i] / corner[0]);
}

__global__ void scale_by_reciprocal(float *corner, int rows) {
  Output put;
  float reciprocal = 1 / corner[0];
  if (int i = thread_index() + 1; i < rows) put(corner[i], corner[i] * reciprocal);
}

__global__ void rank_one_update(float *rest, float *column, float *row, int rows, int columns, float alpha) {
  Output put;
  int i = thread_index(), j = blockIdx.y * blockDim.y + threadIdx.y;
  if (i >= rows || j >= columns) return;
  put(rest[j * kLeading + i], rest[j * kLeading + i] + alpha * column[i] * row[j * kLeading]);
}

__global__ void back_substitute(float *matrix, float *b, float *x) {
  Output put;
  for (int i = kOrder - 1; i >= 0; --i) {
    int j = threadIdx.x;
    float known = block_sum(j > i && j < kOrder ? matrix[j * kLeading + i] * x[j] : 0.f);
    if (j == 0) put(x[i], (b[i] - known) / matrix[i * kLeading + i]);
    __syncthreads();
  }
}

int main(int argc, char **argv) {
  start(argc, argv);
  // The last column is the right-hand side.
  float *matrix = allocate<float>(kLeading * (kOrder + 1)), *x = allocate<float>(kOrder);
  auto host = random_values<float>(kOrder * (kOrder + 1), -1, 1);
  size_t height = kOrder * sizeof(float),
         columns = outgoing("hipMemcpy2D", host.data(), host.size()) / height;
  HIP(hipMemcpy2D(matrix, kLeading * sizeof(float), host.data(), height, height, columns,
                  hipMemcpyHostToDevice));
  int *pivots = allocate<int>(kOrder);
  for (int k = 0; k < kOrder - 1; ++k) {
    float *corner = matrix + k * kLeading + k;
    int rows = kOrder - k;
    LAUNCH(find_pivot, Grid{1, 1}, corner, rows, pivots + k);
    LAUNCH(swap_rows, cover(kOrder + 1), matrix + k, rows, pivots + k);
    if (changed("algorithm"))
      LAUNCH(scale_by_reciprocal, cover(rows), corner, rows);
    else
      LAUNCH(divide_column, cover(rows), corner, rows);
    LAUNCH(rank_one_update, cover_2d(rows - 1, rows), corner + kLeading + 1, corner + 1, corner + kLeading,
           rows - 1, rows, -1.f);
  }
  LAUNCH(back_substitute, blocks(1), matrix, matrix + kOrder * kLeading, x);
  print_sum("pivots", pivots, kOrder - 1);
  print_sum("x", x, kOrder);
}
