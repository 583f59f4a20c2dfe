// Launches through the libraries of blas.hip and blas_wrapper.c, and then by itself.
#include "../program.h"

extern "C" int rocblas_sscal(int *, int depth), rocblas_jump(int *, int depth), hipblasSscal(int *);

__global__ void clear(int *values) { values[threadIdx.x] = 0; }

int main() {
  int *values = zeros<int>(64);
  EXPECT(rocblas_sscal(values, 5) == 0);
  EXPECT(hipblasSscal(values) == 0);
  EXPECT(rocblas_jump(values, 0) == 0);
  for (auto *volatile pointer : {rocblas_jump, rocblas_sscal}) EXPECT(pointer(values, 0) == 0);
  EXPECT(rocblas_sscal(values, 60) == 0);
  clear<<<1, 64>>>(values);
  HIP(hipDeviceSynchronize());
}
