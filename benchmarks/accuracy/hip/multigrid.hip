// V-cycles for Poisson's equation in double precision. Residuals cancel further with each. Nothing is const.
#include "app.h"

constexpr int kLevels = 3, kFinest = 17, kCycles = 4;

// The index of this thread's point if it is an inner one, else 0.
__device__ int inner_point(int side) {
  int x = thread_index(), y = blockIdx.y * blockDim.y + threadIdx.y;
  return x < 1 || y < 1 || x >= side - 1 || y >= side - 1 ? 0 : y * side + x;
}

__device__ double defect(double *u, double *f, int at, int side) {
  double cells = side - 1;
  return f[at] - (4 * u[at] - u[at - 1] - u[at + 1] - u[at - side] - u[at + side]) * cells * cells;
}

__global__ void relax(double *u, double *f, int side, int colour, double omega) {
  Output put;
  int at = inner_point(side);
  if (at && at % 2 == colour)
    put(u[at], u[at] + omega * defect(u, f, at, side) / (4 * (side - 1) * (side - 1)));
}

__global__ void residual(double *u, double *f, double *r, int side) {
  Output put;
  if (int at = inner_point(side)) put(r[at], defect(u, f, at, side));
}

template <class Fine>
__device__ double weighted(int coarse_at, int coarse_side, Fine fine) {
  int side = 2 * coarse_side - 1, at = 2 * (coarse_at / coarse_side * side + coarse_at % coarse_side);
  double sum = 0;
  for (int dy = -1; dy <= 1; ++dy)
    for (int dx = -1; dx <= 1; ++dx) sum += fine(at + dy * side + dx, side) / (4 << (dx * dx + dy * dy));
  return sum;
}

__global__ void coarsen(double *r, double *coarse_f, int coarse_side) {
  Output put;
  if (int at = inner_point(coarse_side))
    put(coarse_f[at], weighted(at, coarse_side, [=](int i, int) { return r[i]; }));
}

__global__ void coarsen_residual(double *u, double *f, double *coarse_f, int coarse_side) {
  Output put;
  if (int at = inner_point(coarse_side))
    put(coarse_f[at], weighted(at, coarse_side, [=](int i, int side) { return defect(u, f, i, side); }));
}

__global__ void correct(double *u, double *coarse_u, int side) {
  Output put;
  int at = inner_point(side), x = at % side, y = at / side, coarse_side = side / 2 + 1;
  if (!at) return;
  double *above = coarse_u + y / 2 * coarse_side, *below = coarse_u + (y + 1) / 2 * coarse_side;
  put(u[at], u[at] + 0.25 * (above[x / 2] + above[(x + 1) / 2] + below[x / 2] + below[(x + 1) / 2]));
}

__global__ void residual_norm(double *u, double *f, int side, double *squares) {
  Output put;
  int i = thread_index(), inner = side - 2;
  double r = i < inner * inner ? defect(u, f, (i / inner + 1) * side + i % inner + 1, side) : 0;
  double sum = block_sum(r * r);
  if (threadIdx.x == 0) put.add(*squares, sum);
}

struct Level {
  int side;
  double *u, *f, *r;
};

void smooth(Level &level, int sweeps) {
  for (int half = 0; half < 2 * sweeps; ++half)
    LAUNCH(relax, cover_2d(level.side, level.side), level.u, level.f, level.side, half % 2, 1.15);
}

void cycle(Level *level, int below) {
  if (!below) return smooth(*level, 3);
  Level &coarse = level[1];
  Grid fine_grid = cover_2d(level->side, level->side), coarse_grid = cover_2d(coarse.side, coarse.side);
  smooth(*level, 1);
  if (changed("fusion")) {
    LAUNCH(coarsen_residual, coarse_grid, level->u, level->f, coarse.f, coarse.side);
  } else {
    LAUNCH(residual, fine_grid, level->u, level->f, level->r, level->side);
    LAUNCH(coarsen, coarse_grid, level->r, coarse.f, coarse.side);
  }
  clear(coarse.u, coarse.side * coarse.side);
  cycle(&coarse, below - 1);
  LAUNCH(correct, fine_grid, level->u, coarse.u, level->side);
  smooth(*level, 1);
}

int main(int argc, char **argv) {
  start(argc, argv);
  Level levels[kLevels];
  for (int k = 0, side = kFinest; k < kLevels; ++k, side = side / 2 + 1)
    levels[k] = {side, allocate<double>(side * side), allocate<double>(side * side),
                 allocate<double>(side * side)};
  upload(levels[0].f, random_values<double>(kFinest * kFinest, -5, 10));
  clear(levels[0].u, kFinest * kFinest);
  double *squares = allocate<double>(1);
  for (int i = 0; i < kCycles; ++i) {
    cycle(levels, kLevels - 1);
    clear(squares, 1);
    LAUNCH(residual_norm, cover(kFinest * kFinest), levels[0].u, levels[0].f, kFinest, squares);
    print_sum("squares", squares, 1);
  }
  print_sum("u", levels[0].u, kFinest * kFinest);
}
