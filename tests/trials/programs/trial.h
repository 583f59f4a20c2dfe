// Each trial builds twice: with -DBAD=0 for run A, and with -DBAD=1 for run B. test_trials.py has the
// verdicts.
#pragma once
#include <hip/hip_runtime.h>
#include <unistd.h>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

#define OK(call)                             \
  do {                                       \
    hipError_t e = (call);                   \
    if (e) {                                 \
      fprintf(stderr, "%s: %d\n", #call, e); \
      exit(70);                              \
    }                                        \
  } while (0)
#define TID int(blockIdx.x * blockDim.x + threadIdx.x)
constexpr int N = 4096;
#define ALL N / 128, 128

template <class T = float>
T *device(size_t n = N) {
  T *p;
  OK(hipMalloc(&p, n * sizeof(T)));
  return p;
}

inline float *fill(float *p, float phase = 0) {
  std::vector<float> h(N);
  for (int i = 0; i < N; i++) h[i] = 2 + sinf(i * 0.37f + phase);
  OK(hipMemcpy(p, h.data(), N * 4, hipMemcpyHostToDevice));
  return p;
}

inline int finish(const float *p) {
  std::vector<float> h(N);
  OK(hipDeviceSynchronize());
  OK(hipMemcpy(h.data(), p, N * 4, hipMemcpyDeviceToHost));
  double s = 0;
  for (float v : h) s += v;
  printf("sum %.12g\n", s);
  return 0;
}

static __global__ void blur(const float *in, float *out) {
  int i = TID;
  out[i] = 0.5f * in[i] + 0.25f * (in[(i + 1) % N] + in[(i + N - 1) % N]);
}
