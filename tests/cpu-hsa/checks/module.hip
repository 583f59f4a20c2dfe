// hipModuleLoad and hipModuleLoadData; launches by parameter list and by `extra` buffer.
#include <fstream>
#include <iterator>

#include "check.h"

void check(hipModule_t module) {
  hipFunction_t scale;
  HIP(hipModuleGetFunction(&scale, module, "scale"));
  struct {
    char offset;
    int *values;
    int factor;
  } args{1, upload(sequence<int>(64)), 2};
  void *params[] = {&args.offset, &args.values, &args.factor};
  HIP(hipModuleLaunchKernel(scale, 1, 1, 1, 64, 1, 1, 0, nullptr, params, nullptr));
  args.factor = 10;
  size_t size = sizeof args;
  void *extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, &args, HIP_LAUNCH_PARAM_BUFFER_SIZE, &size,
                   HIP_LAUNCH_PARAM_END};
  HIP(hipModuleLaunchKernel(scale, 1, 1, 1, 64, 1, 1, 0, nullptr, nullptr, extra));
  auto result = download(args.values, 64);
  for (int i = 0; i < 64; ++i) EXPECT(result[i] == (2 * i + 1) * 10 + 1);
  hipDeviceptr_t launches;
  HIP(hipModuleGetGlobal(&launches, &size, module, "launches"));
  EXPECT(download((int *)launches, 1)[0] == 2);  // Each load has its own variables.
}

int main() {
  std::ifstream file("module.co", std::ios::binary);
  std::vector<char> bytes(std::istreambuf_iterator<char>(file), {});
  for (int round = 0; round < 2; ++round) {
    hipModule_t from_file, from_memory;
    HIP(hipModuleLoad(&from_file, "module.co"));
    HIP(hipModuleLoadData(&from_memory, bytes.data()));
    check(from_file);
    check(from_memory);
    HIP(hipModuleUnload(from_file));
    HIP(hipModuleUnload(from_memory));
  }
}
