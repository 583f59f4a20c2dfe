// Melts a metal rod from one end: 1-D heat conduction by finite volumes, three kernels a step.
//
// Built with -DPLANT_BUG, it has a slip of the kind that a port introduces. Nothing crashes, the
// two builds agree bit for bit for hundreds of launches, and the answer is only a little off.
// scripts/demo records both and asks hiptrace which launch went wrong.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

constexpr int kCells = 1024, kSteps = 300, kBlock = 256;
constexpr int kHeatedCells = 4;
constexpr float kRoomTemperature = 20, kMeltingPoint = 660, kHeatPerStep = 15;
constexpr float kSolidConductivity = 0.4f, kLiquidConductivity = 0.15f;

__device__ int this_cell() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void conductivity(float *k, const float *temperature, int cells) {
  int i = this_cell();
  if (i < cells) k[i] = temperature[i] < kMeltingPoint ? kSolidConductivity : kLiquidConductivity;
}

// The heat that flows from each cell into the next. The far end is insulated.
__global__ void flux(float *flow, const float *temperature, const float *k, int cells) {
  int i = this_cell();
  if (i >= cells) return;
  int next = min(i + 1, cells - 1);
  // Two cells conduct in series, so the face between them takes the harmonic mean.
#ifdef PLANT_BUG
  float k_face = 2 * k[i] * k[i] / (k[i] + k[next]);  // Right until the first cell melts.
#else
  float k_face = 2 * k[i] * k[next] / (k[i] + k[next]);
#endif
  flow[i] = k_face * (temperature[i] - temperature[next]);
}

__global__ void advance(float *temperature, const float *flow, int cells) {
  int i = this_cell();
  if (i >= cells) return;
  float heater = i < kHeatedCells ? kHeatPerStep : 0;
  temperature[i] += heater + (i > 0 ? flow[i - 1] : 0) - flow[i];
}

void check(hipError_t error) {
  if (error == hipSuccess) return;
  fprintf(stderr, "solver: %s\n", hipGetErrorString(error));
  exit(1);
}

int main() {
  std::vector<float> rod(kCells, kRoomTemperature);
  size_t bytes = kCells * sizeof(float);
  float *temperature, *k, *flow;
  for (float **field : {&temperature, &k, &flow}) check(hipMalloc(field, bytes));
  check(hipMemcpy(temperature, rod.data(), bytes, hipMemcpyHostToDevice));

  int blocks = (kCells + kBlock - 1) / kBlock;
  for (int step = 0; step < kSteps; ++step) {
    conductivity<<<blocks, kBlock>>>(k, temperature, kCells);
    flux<<<blocks, kBlock>>>(flow, temperature, k, kCells);
    advance<<<blocks, kBlock>>>(temperature, flow, kCells);
    check(hipGetLastError());
  }

  check(hipMemcpy(rod.data(), temperature, bytes, hipMemcpyDeviceToHost));
  printf("The hot end is at %.1f C after %d steps.\n", rod[0], kSteps);
  for (float *field : {temperature, k, flow}) check(hipFree(field));
}
