// Prints where its kernel, its variable and its launch are, then waits. It never touches the runtime.
#include <hip/hip_runtime.h>

#include <cstdio>

__device__ int counter;
__device__ int unused;
__global__ void count(int by) { counter += by; }

extern "C" {
static void *wrapper;
static void *caller;
void **__hipRegisterFatBinary(void *given) { return (void **)(wrapper = given); }
void __hipRegisterFunction() {}
void __hipRegisterVar() {}
void __hipUnregisterFatBinary() {}
__attribute__((noinline)) hipError_t __hipPushCallConfiguration(dim3, dim3, size_t, hipStream_t) {
  return hipSuccess;
}
__attribute__((noinline)) hipError_t __hipPopCallConfiguration(dim3 *, dim3 *, size_t *, hipStream_t *) {
  return hipSuccess;
}
__attribute__((noinline)) hipError_t hipLaunchKernel(const void *, dim3, dim3, void **, size_t, hipStream_t) {
  caller = __builtin_return_address(0);
  return hipSuccess;
}
extern char __ehdr_start;
}

static inline __attribute__((always_inline)) void step(int by) {
  count<<<1, 1>>>(by);  // The launch.
}

int main(int argc, char **) {
  step(argc);
  printf("%p %p %p %#lx\n", wrapper, (void *)count, (void *)&counter, (char *)caller - &__ehdr_start - 1);
  fflush(stdout);
  getchar();
}
