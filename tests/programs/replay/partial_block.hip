// Launches `clear` from the module that the argument names, on 100 work-items in blocks of 64.
#include <hip/hip_ext.h>

#include "../program.h"

int main(int, char **argv) {
  hipModule_t module;
  hipFunction_t clear;
  HIP(hipModuleLoad(&module, argv[1]));
  HIP(hipModuleGetFunction(&clear, module, "_Z5clearPf"));
  float *data = upload(samples(128));
  void *arguments[] = {&data};
  HIP(hipExtModuleLaunchKernel(clear, 100, 1, 1, 64, 1, 1, 0, nullptr, arguments, nullptr));
  HIP(hipDeviceSynchronize());
}
