// One kernel, `subject`, among others. Each macro changes either it or only what lies around it.
// It needs no headers, so that any clang and nvcc can build it.
#define KERNEL extern "C" __attribute__((global))
#define DEVICE __attribute__((device))
#define CALLED __attribute__((device)) __attribute__((noinline))

#ifndef FACTOR
#define FACTOR 3
#endif
#ifndef IN_CALLEE
#define IN_CALLEE 3
#endif
#ifndef IN_TABLE
#define IN_TABLE 3
#endif
#ifndef IN_LOCAL_TABLE
#define IN_LOCAL_TABLE 3
#endif
#ifndef IN_CONSTANT
#define IN_CONSTANT 3
#endif
#ifndef READ
#define READ totals
#endif

#ifdef NEIGHBOURS
DEVICE float earlier[100] = {NEIGHBOURS};
__attribute__((constant)) float unset[9];
CALLED float other_callee(int i) { return earlier[i] * NEIGHBOURS + unset[i]; }
KERNEL void neighbour(float *out, int i) {
  const float local[] = {NEIGHBOURS, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9, 7, 9, 3, 2, 3, 8, 4};
  *out = other_callee(i) + local[i];
}
#endif

DEVICE float totals[8], others[8];
__attribute__((constant)) float weights[4] = {1, 2, IN_CONSTANT, 4};
static DEVICE const float table[] = {2, 7, 1, 8, 2, 8, 1, IN_TABLE};

CALLED float callee(int i) { return table[i] * IN_CALLEE + READ[i]; }

KERNEL void subject(float *out, int i) {
  const float local[] = {1, 6, 1, 8, 0, 3, 3, 9, 8, 8, 7, 4, 9, 8, 9, 4, 8, 4, 8, IN_LOCAL_TABLE};
  *out = callee(i) * FACTOR + local[i] + weights[2];
}

KERNEL void later(float *out, int i) {
  const float local[] = {5, 7, 7, 2, 1, 5, 6, 6, 4, 9, 0, 1, 5, 3, 2, 8, 6, 0, 6, 0 + sizeof(__FILE__)};
  totals[i] = others[i] = local[i];
}

// It has too few registers for its values.
KERNEL __attribute__((launch_bounds(1024, 2))) void crowded(double *x, int n) {
  __attribute__((shared)) double tile[32];
  double values[100];
  tile[n] = *x;
#pragma unroll
  for (int i = 0; i < 100; i++) values[i] = x[i * n];
  for (int step = 0; step < n; step++)
#pragma unroll
    for (int i = 0; i < 100; i++) values[i] = values[i] * values[(i + 7) % 100] + tile[step];
#pragma unroll
  for (int i = 0; i < 100; i++) x[i] = values[i];
}
