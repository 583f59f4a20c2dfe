// Points are projected, then their colours and their depths are summed, wave by wave.
// Plant: B's `project` multiplies by a reciprocal, which changes last bits and is harmless. Then
// `sum_colours` and `sum_depths` both assume waves of 32 and drop half of each sum.
// Verdict: launches 2 and 3 are both origins. Launch 1 is only the first bit difference.
#include "../program.h"

constexpr int kWave = 64, kWaves = 8, kCount = kWave * kWaves;

__global__ void project(float *projected, const float *points, float w, bool by_reciprocal) {
  float point = points[global_id()];
  projected[global_id()] = by_reciprocal ? point * (1 / w) : point / w;
}

__device__ void store_wave_sum(float *sums, float value, int wave) {
  for (int distance = wave / 2; distance; distance /= 2) value += __shfl_down(value, distance);
  if (threadIdx.x == 0) sums[blockIdx.x] = value;
}

__global__ void sum_colours(float *sums, const float *projected, const float *colours, int wave) {
  store_wave_sum(sums, projected[global_id()] * colours[global_id()], wave);
}

__global__ void sum_depths(float *sums, const float *projected, int wave) {
  store_wave_sum(sums, projected[global_id()], wave);
}

__global__ void blend(float *image, const float *colours, const float *depths) {
  image[threadIdx.x] = colours[threadIdx.x] + depths[threadIdx.x];
}

int main(int, char **argv) {
  bool bad = given(argv, "bad");
  float *points = upload(samples(kCount)), *colours = upload(samples(kCount, 1));
  float *projected = fresh<float>(kCount), *image = fresh<float>(kWaves);
  float *colour_sums = fresh<float>(kWaves), *depth_sums = fresh<float>(kWaves);
  project<<<kWaves, kWave>>>(projected, points, 3, bad);
  sum_colours<<<kWaves, kWave>>>(colour_sums, projected, colours, bad ? 32 : kWave);
  sum_depths<<<kWaves, kWave>>>(depth_sums, projected, bad ? 32 : kWave);
  blend<<<1, kWaves>>>(image, colour_sums, depth_sums);
  print_sum("image", image, kWaves);
}
