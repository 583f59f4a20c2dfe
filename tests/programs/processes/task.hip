// A shared library for pool.py and parent.py.
#include <unistd.h>

#include <thread>

#include "../program.h"

__global__ void scale_samples(float *values, int spoiled) {
  values[threadIdx.x] *= int(threadIdx.x) == spoiled ? 3 : 2;
}

extern "C" float run_task(unsigned task, int spoiled) {
  float *values = upload(samples(64, task));
  scale_samples<<<1, 64>>>(values, spoiled);
  float first = download(values, 64)[0];
  HIP(hipFree(values));
  return first;
}

__global__ void spin(volatile int *begun) {
  for (;;) *begun = 1;
}

// Writes to `descriptor` once a kernel that never ends is running.
extern "C" void get_stuck(int descriptor) {
  int *begun;
  HIP(hipHostMalloc(&begun, sizeof(int)));
  *begun = 0;
  std::thread([=] { spin<<<1, 1>>>(begun); }).detach();
  while (!*(volatile int *)begun) usleep(1000);
  EXPECT(write(descriptor, ".", 1) == 1);
}
