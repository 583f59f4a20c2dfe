// Two streams ordered by an event. A kernel held back by the host shows that work is asynchronous.
#include <unistd.h>

#include "check.h"

__global__ void set_when_released(volatile int *released, int *value) {
  while (!*released) {
  }
  *value = 5;
}
__global__ void twice(int *value) { *value *= 2; }

int main() {
  int *host, *value = zeros<int>(1), *other = zeros<int>(1);
  HIP(hipHostMalloc(&host, 3 * sizeof(int)));
  int &released = host[0], &result = host[1], &seen_by_callback = host[2];
  released = result = seen_by_callback = 0;
  hipStream_t first, second;
  hipEvent_t start, stop;
  HIP(hipStreamCreate(&first));
  HIP(hipStreamCreate(&second));
  HIP(hipEventCreate(&start));
  HIP(hipEventCreate(&stop));

  HIP(hipEventRecord(start, first));
  HIP(hipEventSynchronize(start));
  set_when_released<<<1, 1, 0, first>>>(&released, value);
  HIP(hipEventRecord(stop, first));
  add<<<1, 1, 0, second>>>(other, 1);
  HIP(hipStreamSynchronize(second));  // Finishes while the first stream is stuck.

  HIP(hipStreamWaitEvent(second, stop, 0));
  twice<<<1, 1, 0, second>>>(value);
  HIP(hipMemcpyAsync(&result, value, sizeof(int), hipMemcpyDeviceToHost, second));
  auto callback = [](hipStream_t, hipError_t, void *p) { ((int *)p)[2] = ((int *)p)[1]; };
  HIP(hipStreamAddCallback(second, callback, host, 0));
  usleep(30000);
  EXPECT(hipEventQuery(stop) == hipErrorNotReady && hipStreamQuery(second) == hipErrorNotReady);
  EXPECT(result == 0);

  released = 1;
  HIP(hipStreamSynchronize(second));
  EXPECT(result == 10 && seen_by_callback == 10);
  float ms;
  HIP(hipEventElapsedTime(&ms, start, stop));
  EXPECT(ms >= 30 && ms < 10000);
  HIP(hipStreamDestroy(first));
  HIP(hipStreamDestroy(second));
}
