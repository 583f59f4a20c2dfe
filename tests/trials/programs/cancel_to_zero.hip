// Nothing has moved, so every change of volume is zero but for rounding. BAD only fuses the multiply-add.
#include "trial.h"

__global__ void volume_change(const double *side, double *volume, double *change) {
#pragma clang fp contract(off)
  int i = TID;
  double s = side[i], before = s * s;
  volume[i] = before;
  change[i] = BAD ? fma(s, s, -before) : s * s - before;
}

__global__ void pressure(const double *volume, const double *change, float *p) {
  p[TID] = volume[TID] + change[TID];
}

int main() {
  double *side = device<double>(), *volume = device<double>(), *change = device<double>(), h[N];
  float *p = device();
  for (int i = 0; i < N; i++) h[i] = 2 + sin(i * 0.37);
  OK(hipMemcpy(side, h, sizeof h, hipMemcpyHostToDevice));
  volume_change<<<ALL>>>(side, volume, change);
  pressure<<<ALL>>>(volume, change, p);
  return finish(p);
}
