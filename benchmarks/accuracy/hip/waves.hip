// Electromagnetic waves on a staggered grid. A graph replays the step, and kernels get their pointers in a
// struct.
#include "app.h"

constexpr int kSide = 24, kSteps = 24, kProbes = 8;

struct Fields {
  float *e, *hx, *hy;
  const float *permittivity;
  int side;
  float courant;
};

__device__ int row_index() { return blockIdx.y * blockDim.y + threadIdx.y; }

__global__ void update_h(Fields f) {
  Output put;
  int x = thread_index(), y = row_index(), at = y * f.side + x;
  if (x >= f.side - 1 || y >= f.side - 1) return;
  put(f.hx[at], f.hx[at] - f.courant * (f.e[at + f.side] - f.e[at]));
  put(f.hy[at], f.hy[at] + f.courant * (f.e[at + 1] - f.e[at]));
}

__global__ void update_hx(Fields f) {
  Output put;
  int x = thread_index(), y = row_index(), at = y * f.side + x;
  if (x < f.side - 1 && y < f.side - 1) put(f.hx[at], f.hx[at] - f.courant * (f.e[at + f.side] - f.e[at]));
}

__global__ void update_hy(Fields f) {
  Output put;
  int x = thread_index(), y = row_index(), at = y * f.side + x;
  if (x < f.side - 1 && y < f.side - 1) put(f.hy[at], f.hy[at] + f.courant * (f.e[at + 1] - f.e[at]));
}

__global__ void update_e(Fields f) {
  Output put;
  int x = thread_index(), y = row_index(), at = y * f.side + x;
  if (x < 1 || y < 1 || x >= f.side - 1 || y >= f.side - 1) return;
  float curl = f.hy[at] - f.hy[at - 1] - f.hx[at] + f.hx[at - f.side];
  put(f.e[at], f.e[at] + f.courant / f.permittivity[at] * curl);
}

// The graph's arguments never change, so the time is kept on the device.
__global__ void drive(Fields f, int *clock) {
  Output put;
  float &source = f.e[f.side * f.side / 2 + f.side / 3];
  put(source, source + 2 * sinf(0.4f * (*clock + 1)));
  put(*clock, *clock + 1);
}

__global__ void probe(Fields f, const int *clock, float *traces) {
  Output put;
  unsigned step = unsigned(*clock - 1) % kSteps;
  put(traces[step * kProbes + threadIdx.x], f.e[(4 + 2 * threadIdx.x) * f.side + f.side / 2]);
}

int main(int argc, char **argv) {
  start(argc, argv);
  constexpr int kCells = kSide * kSide;
  Fields f = {to_device(random_values<float>(kCells, -0.3, 0.3)),
              allocate<float>(kCells),
              allocate<float>(kCells),
              to_device(random_values<float>(kCells, 1, 2)),
              kSide,
              0.55f};
  int *clock = allocate<int>(1);
  float *traces = allocate<float>(kSteps * kProbes);
  clear(f.hx, kCells), clear(f.hy, kCells), clear(clock, 1);
  hipStream_t stream;
  HIP(hipStreamCreate(&stream));
  auto step = [&] {
    Grid grid = cover_2d(kSide, kSide, stream);
    if (changed("fission")) {
      LAUNCH(update_hx, grid, f);
      LAUNCH(update_hy, grid, f);
    } else {
      LAUNCH(update_h, grid, f);
    }
    LAUNCH(update_e, grid, f);
    LAUNCH(drive, Grid{1, 1, stream}, f, clock);
    LAUNCH(probe, Grid{1, kProbes, stream}, f, clock, traces);
  };
  if (changed("direct")) {
    for (int i = 0; i < kSteps; ++i) step();
  } else {
    hipGraph_t graph;
    hipGraphExec_t executable;
    HIP(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    capturing = true;
    step();
    capturing = false;
    HIP(hipStreamEndCapture(stream, &graph));
    HIP(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    for (int i = 0; i < kSteps; ++i) HIP(hipGraphLaunch(executable, stream));
  }
  HIP(hipStreamSynchronize(stream));
  print_sum("traces", traces, kSteps * kProbes);
  print_sum("field", f.e, kCells);
}
