// A diffusion solver: 300 steps of `flux` and `update`.
// Plant: at step 120, `flux` gets cell 811 wrong.
// Verdict: launch 239, the 120th of `flux`; arg0, index 811, one element. Later launches are victims.
#include "../program.h"

constexpr int kCells = 1024, kSteps = 300;

__global__ void flux(float *out, const float *u, int wrong_cell) {
  int i = global_id();
  out[i] = 0.25f * (u[(i + 1) % kCells] - u[i]) + (i == wrong_cell ? 0.75f : 0);
}

__global__ void update(float *u, const float *flux) {
  int i = global_id();
  u[i] += flux[i] - flux[(i + kCells - 1) % kCells];
}

int main(int, char **argv) {
  bool bad = given(argv, "bad");
  float *u = upload(samples(kCells)), *f = fresh<float>(kCells);
  for (int step = 1; step <= kSteps; ++step) {
    flux<<<kCells / 256, 256>>>(f, u, bad && step == 120 ? 811 : -1);
    update<<<kCells / 256, 256>>>(u, f);
  }
  printf("u[811] %.9g\n", download(u, kCells)[811]);
  HIP(hipFree(f));
  HIP(hipFree(u));
}
