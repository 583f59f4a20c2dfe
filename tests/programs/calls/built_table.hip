// As batched solvers do, one kernel builds a table of pointers and the next works through it.
// "bad" spoils one row behind the table. "unread" never copies the rows back.
// "pitched" uploads the table instead, in rows of two pointers with a gap after each.
#include "../program.h"

constexpr int kRows = 4, kColumns = 64, kCount = kRows * kColumns;

__global__ void point_at_rows(float **table, float *rows) {
  table[threadIdx.x] = rows + threadIdx.x * kColumns;
}

__global__ void scale_rows(float *const *table, unsigned spoilt) {
  table[blockIdx.x][threadIdx.x] *= blockIdx.x == spoilt ? 3 : 2;
}

int main(int, char **argv) {
  float *rows = upload(samples(kCount)), *other = upload(samples(kColumns));
  float **table = zeros<float *>(2 * kRows);
  if (given(argv, "pitched")) {
    auto starts = tabulate<float *>(kRows, [=](size_t row) { return rows + row * kColumns; });
    HIP(hipMemcpy2D(table, 32, starts.data(), 16, 16, 2, hipMemcpyHostToDevice));
    scale_rows<<<2, kColumns>>>(table, given(argv, "bad") ? 1 : kRows);
  } else {
    point_at_rows<<<1, kRows>>>(table, rows);
    scale_rows<<<kRows, kColumns>>>(table, given(argv, "bad") ? 2 : kRows);
  }
  add<<<1, kColumns>>>(other, 1.f);
  if (!given(argv, "unread")) print_sum("rows", rows, kCount);
  print_sum("other", other, kColumns);
}
