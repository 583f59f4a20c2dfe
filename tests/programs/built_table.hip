// As batched solvers do, one kernel builds a table of pointers and the next works through it.
// "bad" spoils one row behind the table. "unread" never copies the rows back.
#include "program.h"

constexpr int kRows = 4, kColumns = 64, kCount = kRows * kColumns;

__global__ void point_at_rows(float **table, float *rows) {
  table[threadIdx.x] = rows + threadIdx.x * kColumns;
}

__global__ void scale_rows(float *const *table, unsigned spoilt) {
  table[blockIdx.x][threadIdx.x] *= blockIdx.x == spoilt ? 3 : 2;
}

int main(int, char **argv) {
  float *rows = upload(samples(kCount)), *other = upload(samples(kColumns));
  float **table = zeros<float *>(kRows);
  point_at_rows<<<1, kRows>>>(table, rows);
  scale_rows<<<kRows, kColumns>>>(table, given(argv, "bad") ? 2 : kRows);
  add<<<1, kColumns>>>(other, 1.f);
  if (!given(argv, "unread")) print_sum("rows", rows, kCount);
  print_sum("other", other, kColumns);
}
