// A field that is large in the middle and a near-cancellation at the edges. BAD only fuses the multiply-add.
#include "trial.h"

__global__ void update(const double *x, double *field) {
#pragma clang fp contract(off)
  int i = TID;
  double a = x[i], b = (i < 64 ? 1e-11 : a) - a * a;
  field[i] = BAD ? fma(a, a, b) : a * a + b;
}

__global__ void pack_halo(const double *field, double *halo) { halo[TID] = field[TID]; }  // a plain copy

int main() {
  double *x = device<double>(), *field = device<double>(), *halo = device<double>(64), h[N];
  for (int i = 0; i < N; i++) h[i] = 2 + sin(i * 0.37);
  OK(hipMemcpy(x, h, sizeof h, hipMemcpyHostToDevice));
  update<<<ALL>>>(x, field);
  pack_halo<<<1, 64>>>(field, halo);
  OK(hipMemcpy(h, halo, 64 * 8, hipMemcpyDeviceToHost));
  printf("halo[1] %.6g\n", h[1]);
}
