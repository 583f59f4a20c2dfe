// 200 steps of `smooth` and `log_step`. Words on the command line plant things:
//   noise    every `smooth` rounds another way, harmlessly
//   bug      `smooth` gets a cell wrong at step 150, which is launch 299
//   slip     `log_step` logs the wrong cell at step 40
//   rare     as bug, but only in the third run in this folder
//   finish   more kernels follow the steps. Among those:
//   extra    the result is squared once more before it is exported
//   gap      the second of four rows in managed memory is never filled
//   wander   every run in this folder starts with one more `warm_up`
#include "../programs/program.h"

constexpr int kCells = 256, kSteps = 200;

__global__ void warm_up(float *scratch) { scratch[threadIdx.x] = 1; }

__global__ void smooth(float *out, const float *in, int step, bool noise, int wrong_cell) {
  int i = global_id();
  float sum = in[i] + step;
  out[i] = (noise ? sum * (1 / 3.f) : sum / 3) + (i == wrong_cell ? 5 : 0);
}

// `history` is never written in full, so every window opens on garbage that differs between runs.
__global__ void log_step(float *history, const float *out, int step, int cell) { history[step] = out[cell]; }

__global__ void square(float *values) { values[global_id()] *= values[global_id()]; }

__global__ void fill_row(float *row, int value) { row[global_id()] = value; }

// Nothing here is read by the loop, and the last kernel writes over garbage.
void finish(float *out, char **argv) {
  float *rows, *exported = fresh<float>(kCells);
  HIP(hipMallocManaged(&rows, 4 * kCells * sizeof(float)));
  memset(rows, 0, 4 * kCells * sizeof(float));
  for (int row = 0; row < 4; ++row)
    if (row != 1 || !given(argv, "gap")) fill_row<<<1, kCells>>>(rows + row * kCells, row + 1);
  for (int i = 0; i <= given(argv, "extra"); ++i) square<<<1, kCells>>>(out);
  smooth<<<1, kCells>>>(exported, out, 0, false, -1);
  print_sum("exported", exported, kCells);
}

int runs_so_far() {
  FILE *tally = fopen("runs.txt", "a");
  fputc('.', tally);
  int runs = ftell(tally);
  fclose(tally);
  return runs;
}

int main(int, char **argv) {
  int runs = runs_so_far();
  bool bug = given(argv, "bug") || (given(argv, "rare") && runs == 3);
  float *in = upload(samples(kCells)), *out = fresh<float>(kCells), *history = fresh<float>(2 * kSteps);
  for (int i = 0; given(argv, "wander") && i < runs; ++i) warm_up<<<1, 1>>>(fresh<float>(1));
  for (int step = 1; step <= kSteps; ++step) {
    smooth<<<1, kCells>>>(out, in, step, given(argv, "noise"), bug && step == 150 ? 7 : -1);
    log_step<<<1, 1>>>(history, out, step - 1, given(argv, "slip") && step == 40 ? 8 : 7);
  }
  print_sum("history", history, kSteps);
  if (given(argv, "finish")) finish(out, argv);
}
