// Loads the cubin in argv[2] by the route in argv[1], erases its own copy, and launches the kernel `direct`.
#include <cuda.h>

#include <algorithm>
#include <fstream>
#include <iterator>

#include "../program.h"

int main(int, char **argv) {
  HIP(hipFree(nullptr));
  std::ifstream file(argv[2], std::ios::binary);
  std::vector<char> image(std::istreambuf_iterator<char>(file), {});
  CUmodule module = nullptr;
  CUlibrary library = nullptr;
  CUkernel kernel = nullptr;
  CUfunction function = nullptr;
  if (given(argv, "file")) {
    EXPECT(!cuModuleLoad(&module, argv[2]));
  } else if (given(argv, "memory")) {
    EXPECT(!cuModuleLoadData(&module, image.data()));
  } else {
    EXPECT(!cuLibraryLoadData(&library, image.data(), nullptr, nullptr, 0, nullptr, nullptr, 0));
    if (given(argv, "part")) EXPECT(!cuLibraryGetModule(&module, library));
  }
  std::fill(image.begin(), image.end(), 0);
  if (module) {
    EXPECT(!cuModuleGetFunction(&function, module, "direct"));
  } else {
    EXPECT(!cuLibraryGetKernel(&kernel, library, "direct"));
    function = (CUfunction)kernel;
    if (given(argv, "function")) EXPECT(!cuKernelGetFunction(&function, kernel));
  }
  EXPECT(!cuLaunchKernel(function, 1, 1, 1, 64, 1, 1, 0, nullptr, nullptr, nullptr));
  HIP(hipDeviceSynchronize());
}
