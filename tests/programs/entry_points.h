// For programs that use more than the HIP 5.2 headers declare.
#pragma once

#include <dlfcn.h>

#include <fstream>
#include <iterator>

#include "program.h"

// An export of the runtime, or null if this one lacks it.
template <class... Args>
auto entry_point(const char *name) {
  return (hipError_t (*)(Args...))dlsym(RTLD_DEFAULT, name);
}

inline int runtime_major() {
  int version;
  HIP(hipRuntimeGetVersion(&version));
  return version / 10'000'000;
}

inline std::vector<char> read_file(const char *path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}
