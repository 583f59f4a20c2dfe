// A host load from device memory faults: on the main thread, on another, and in a stream callback.
#include <setjmp.h>
#include <signal.h>

#include <thread>

#include "check.h"

__device__ int variable = 1;
thread_local sigjmp_buf recovery;

bool faults(const void *address) {
  if (sigsetjmp(recovery, 1)) return true;
  (void)*static_cast<const volatile char *>(address);
  return false;
}

int main() {
  int *device = zeros<int>(1), *symbol, *pinned;
  HIP(hipGetSymbolAddress((void **)&symbol, variable));
  HIP(hipHostMalloc(&pinned, sizeof(int)));
  add<<<1, 1>>>(device, 1);
  EXPECT(download(device, 1)[0] == 1);
  signal(SIGSEGV, [](int) { siglongjmp(recovery, 1); });

  // Before any fault on this thread: entering a signal handler resets the rights that threads inherit.
  std::thread([&] { EXPECT(faults(device)); }).join();
  static bool in_callback;
  HIP(hipStreamAddCallback(
      nullptr, [](hipStream_t, hipError_t, void *p) { in_callback = faults(p); }, device, 0));
  HIP(hipDeviceSynchronize());
  EXPECT(in_callback);
  EXPECT(faults(device) && faults(symbol) && !faults(pinned));
}
