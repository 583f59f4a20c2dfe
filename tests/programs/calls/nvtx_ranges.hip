// Launches a kernel inside the ranges of nvtx.c.
#include "../program.h"

extern "C" void in_ranges(void (*work)());

static int *values;

int main() {
  values = zeros<int>(64);
  in_ranges([] { add<<<1, 64>>>(values, 1); });
  HIP(hipDeviceSynchronize());
}
