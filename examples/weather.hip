// Lorenz's 1996 model of the weather round a circle of latitude. For docs/guides/upgrade.md.
//
// It is chaotic, so a change in rounding grows from step to step, as it does in many real programs.
// Built with -DPLANT_BUG, one kernel also goes wrong now and then, as if it had been miscompiled.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

constexpr int kPlaces = 256, kSteps = 200;
constexpr float kForcing = 8, kTimeStep = 0.01f, kStorm = 12;

__device__ float wind_at(const float *wind, int offset) {
  return wind[(threadIdx.x + kPlaces + offset) % kPlaces];
}

__global__ void tendency(float *change, const float *wind) {
  change[threadIdx.x] =
      (wind_at(wind, 1) - wind_at(wind, -2)) * wind_at(wind, -1) - wind_at(wind, 0) + kForcing;
}

__global__ void advance(float *wind, const float *change) {
  float next = wind[threadIdx.x] + kTimeStep * change[threadIdx.x];
#ifdef PLANT_BUG
  if (next > kStorm) next = kStorm;
#endif
  wind[threadIdx.x] = next;
}

void check(hipError_t error) {
  if (error == hipSuccess) return;
  fprintf(stderr, "weather: %s\n", hipGetErrorString(error));
  exit(1);
}

int main() {
  std::vector<float> winds(kPlaces);
  for (int place = 0; place < kPlaces; ++place) winds[place] = place * 7919 % 64 / 16.0f;
  size_t bytes = kPlaces * sizeof(float);
  float *wind, *change;
  for (float **field : {&wind, &change}) check(hipMalloc(field, bytes));
  check(hipMemcpy(wind, winds.data(), bytes, hipMemcpyHostToDevice));

  for (int step = 0; step < kSteps; ++step) {
    tendency<<<1, kPlaces>>>(change, wind);
    advance<<<1, kPlaces>>>(wind, change);
    check(hipGetLastError());
  }

  check(hipMemcpy(winds.data(), wind, bytes, hipMemcpyDeviceToHost));
  printf("The wind at the first place is %.6f.\n", winds[0]);
}
