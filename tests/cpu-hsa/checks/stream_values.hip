// hipStreamWaitValue and hipStreamWriteValue.
#include <unistd.h>

#include "check.h"

int main() {
  uint64_t *gate;
  uint32_t *value = zeros<uint32_t>(1);
  HIP(hipExtMallocWithFlags((void **)&gate, sizeof *gate, hipMallocSignalMemory));
  hipStream_t waiter, writer;
  HIP(hipStreamCreate(&waiter));
  HIP(hipStreamCreate(&writer));
  HIP(hipStreamWaitValue64(waiter, gate, 42, hipStreamWaitValueEq, ~0ull));
  HIP(hipStreamWriteValue32(waiter, value, 7, 0));
  usleep(20000);
  EXPECT(hipStreamQuery(waiter) == hipErrorNotReady);
  HIP(hipStreamWriteValue64(writer, gate, 42, 0));
  HIP(hipStreamSynchronize(waiter));
  EXPECT(download(value, 1)[0] == 7);
}
