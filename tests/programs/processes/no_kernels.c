// Sets device memory and exits at once. Having no kernels, it registers no binary with HIP.
#include <hip/hip_runtime_api.h>

int main(void) {
  void *block;
  return hipMalloc(&block, 64) || hipMemset(block, 1, 64) || hipDeviceSynchronize();
}
