// AMD's device maths library against the host's.
#include <hip/hip_fp16.h>

#include <cmath>

#include "../check.h"

template <class T>
__host__ __device__ T formula(T x) {
  return std::sin(x) + std::exp(-x) + std::log(x) + std::sqrt(x) + std::pow(x, T(1.5)) + std::tanh(x) +
         std::atan2(x, T(2)) + std::erf(x) + std::fmod(x, T(3));
}

template <class T>
__global__ void apply(T *values) {
  values[global_id()] = formula(values[global_id()]);
}
__global__ void square_as_half(float *values) {
  __half h = __float2half(values[global_id()]);
  values[global_id()] = __half2float(h * h);
}

template <class T>
void check(T tolerance) {
  T *values = upload(sequence<T>(64, 0.25));
  apply<<<1, 64>>>(values);
  auto result = download(values, 64);
  for (int i = 0; i < 64; ++i) EXPECT(std::fabs(result[i] / formula<T>(i + 0.25) - 1) < tolerance);
}

int main() {
  check(1e-5f);
  check(1e-13);
  float *values = upload(sequence<float>(32));
  square_as_half<<<1, 32>>>(values);
  auto result = download(values, 32);
  for (int i = 0; i < 32; ++i) EXPECT(result[i] == i * i);
}
