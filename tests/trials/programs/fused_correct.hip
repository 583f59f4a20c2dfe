// Three kernels against one fused kernel that gives the same result.
#include "trial.h"

__device__ float dot(const float *w, const float *x) {
  float s = 0;
  for (int j = 0; j < 8; j++) s += w[(TID + j) % N] * x[(TID + j * 500) % N];
  return s / 16;
}

__device__ float gated(float g, float u) { return 1 + u * g / (1 + g * g); }

__global__ void mat_vec(const float *w, const float *x, float *out) { out[TID] = dot(w, x); }

__global__ void gate(const float *g, const float *u, float *out) { out[TID] = gated(g[TID], u[TID]); }

__global__ void fused_gate(const float *wg, const float *wu, const float *x, float *out) {
  out[TID] = gated(dot(wg, x), dot(wu, x));
}

int main() {
  float *weights = device(2 * N), *wg = fill(weights, 1), *wu = fill(weights + N, 2);
  float *arena = device(6 * N), *h = fill(arena), *x = arena + N, *g = arena + 2 * N, *u = arena + 3 * N;
  for (int layer = 1; layer <= 4; layer++) {
    blur<<<ALL>>>(h, x);
    float *out = arena + 4 * N;
    if (BAD)
      fused_gate<<<ALL>>>(wg, wu, x, out);
    else {
      mat_vec<<<ALL>>>(wg, x, g);
      mat_vec<<<ALL>>>(wu, x, u);
      gate<<<ALL>>>(g, u, out);
    }
    blur<<<ALL>>>(out, h);
  }
  return finish(h);
}
