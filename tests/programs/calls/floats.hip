// Floats that kernels reach in each of the ways in which they can declare them. Build it with -g.
#include <fenv.h>
#include <hip/hip_fp16.h>

#include <cmath>

#include "../program.h"

constexpr int kCount = 150'001;  // As float, enough for a snapshot to use the digest kernel.

struct Field {
  int count;
  double *values;
};

__device__ float weights[300];

__global__ void vectors(float4 *out, const __half *in, int *steps) {
  for (int i = 0; i < 500; ++i) out[i].y = __half2float(in[i]) * ++*steps;
  out[7].x = NAN, out[9].z = -INFINITY;
}

__global__ void in_struct(Field field) {
  for (int i = 0; i < field.count; ++i) weights[i % 300] = field.values[i] *= 1.1;
}

__global__ void in_table(float **rows) { rows[1][5] = rows[0][6] + 1; }
__global__ void untyped(void *data) { static_cast<float *>(data)[100'000] = 3; }

int main() {
  float *wide = upload(samples(kCount)), *narrow = upload(samples(99, 1));
  __half *halves = upload(tabulate<__half>(kCount, [](size_t i) { return __half(i % 77 / 8.f); }));
  double *doubles = upload(tabulate<double>(1000, [](size_t i) { return 1 / (i + 3.); }));
  vectors<<<1, 1>>>((float4 *)wide, halves + 1, upload(std::vector<int>{0}));
  in_struct<<<1, 1>>>({999, doubles + 1});
  in_table<<<1, 1>>>(upload(std::vector<float *>{wide, narrow}));
  untyped<<<1, 1>>>(wide);
  HIP(hipMemset(narrow, 0x3f, 40));
  HIP(hipDeviceSynchronize());
  // Sketching the NaN and the Inf on this thread must neither trap nor leave a trace.
  std::vector<float> host(kCount);
  feclearexcept(FE_ALL_EXCEPT);
  feenableexcept(FE_INVALID);
  HIP(hipMemcpy(host.data(), wide + 1, (kCount - 1) * sizeof(float), hipMemcpyDeviceToHost));
  EXPECT(!fetestexcept(FE_INVALID) && fegetexcept() == FE_INVALID);
}
