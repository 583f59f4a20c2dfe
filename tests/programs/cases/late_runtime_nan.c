// Loads the runtime with dlopen, as IREE does, and launches 200 kernels from a module.
// Usage: late_runtime_nan good|bad RUNTIME MODULE, where MODULE is built from late_runtime_nan_module.hip.
// Plant: launch 137 of B gets a scale of zero, and makes 0/0 at index 0 and infinities elsewhere.
// Verdict: from that one run, `check` names launch 137, the 69th of `quantise`, arg0.
#include <dlfcn.h>
#include <hip/hip_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kCount = 64 };

static void require(int condition, const char *what) {
  if (condition) return;
  fprintf(stderr, "failed: %s\n", what);
  exit(1);
}

#define CALL(name, ...) require(!((__typeof__(name) *)dlsym(runtime, #name))(__VA_ARGS__), #name)

int main(int argc, char **argv) {
  require(argc == 4, "three arguments");
  void *runtime = dlopen(argv[2], RTLD_NOW | RTLD_LOCAL);
  require(runtime != NULL, "dlopen");
  hipModule_t module;
  hipFunction_t quantise, restore;
  CALL(hipInit, 0);
  CALL(hipModuleLoad, &module, argv[3]);
  CALL(hipModuleGetFunction, &quantise, module, "quantise");
  CALL(hipModuleGetFunction, &restore, module, "restore");

  float host[kCount];
  void *wide, *narrow;
  for (int i = 0; i < kCount; ++i) host[i] = i * 0.37f;
  CALL(hipMalloc, &wide, sizeof host);
  CALL(hipMalloc, &narrow, sizeof host);
  CALL(hipMemcpyHtoD, wide, host, sizeof host);
  for (int launch = 1; launch <= 200; ++launch) {
    int odd = launch % 2;
    float scale = launch == 137 && !strcmp(argv[1], "bad") ? 0 : 0.25f;
    void *params[] = {odd ? &narrow : &wide, odd ? &wide : &narrow, &scale};
    CALL(hipModuleLaunchKernel, odd ? quantise : restore, 1, 1, 1, kCount, 1, 1, 0, NULL, params, NULL);
  }
  CALL(hipMemcpyDtoH, host, wide, sizeof host);
  printf("first %g last %g\n", host[0], host[kCount - 1]);
}
