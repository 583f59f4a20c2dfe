// A shared library. With plugin_startup.cpp linked in, its constructor adds 1 to 64 zeros.
#include "../program.h"

static int *values;

void plugin_start() {
  HIP(hipMalloc(&values, 64 * sizeof(int)));
  HIP(hipMemsetAsync(values, 0, 64 * sizeof(int), nullptr));
  add<<<1, 64>>>(values, 1);
}

extern "C" int plugin_step() {
  add<<<1, 64>>>(values, 10);
  return download(values, 1)[0];
}
