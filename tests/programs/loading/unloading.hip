// Keeps pointers to a library's variables in a kernel's argument, also once that library is unloaded.
#include <dlfcn.h>
#include <sys/prctl.h>

#include "../program.h"

__device__ int own[64];

struct Arguments {
  void *unused[2];
  int *values;
};

__global__ void count(Arguments arguments) { arguments.values[threadIdx.x] = ++own[threadIdx.x]; }

int main(int, char **argv) {
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  void *library = dlopen(argv[1], RTLD_NOW);
  EXPECT(library);
  Arguments arguments{{}, zeros<int>(64)};
  puts("ready");
  fflush(stdout);
  getchar();
  reinterpret_cast<void (*)(void **)>(dlsym(library, "use_variables"))(arguments.unused);
  hipLaunchKernelGGL(count, 1, 64, 0, 0, arguments);
  HIP(hipDeviceSynchronize());
  EXPECT(!dlclose(library) && !dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD));
  hipLaunchKernelGGL(count, 1, 64, 0, 0, arguments);
  printf("%d\n", download(arguments.values, 64)[0]);
}
