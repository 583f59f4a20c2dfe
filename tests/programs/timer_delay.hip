// Times a kernel as XLA's tuner does: a delay holds the stream until the host has queued all that is timed.
#include "program.h"

enum State { kHold, kRelease, kTimedOut };

namespace stream_executor::gpu {
namespace {
__global__ void DelayKernel(volatile State *state, long turns) {
  while (*state != kRelease && --turns) continue;
  if (!turns) *state = kTimedOut;
}
}  // namespace
}  // namespace stream_executor::gpu

__global__ void fill(float *out) { out[threadIdx.x] = 1; }

int main(int, char **argv) {
  hipStream_t stream = new_stream();
  float *out = fresh<float>(given(argv, "pool") ? 32 << 20 : 256) + 128;
  volatile State *state;
  HIP(hipHostMalloc((void **)&state, sizeof(State)));
  fill<<<1, 64, 0, stream>>>(out);
  *state = kHold;
  stream_executor::gpu::DelayKernel<<<1, 1, 0, stream>>>(state, 2'000'000'000);
  fill<<<1, 64, 0, stream>>>(out + 64);
  puts(*state == kTimedOut ? "timed out" : "in time");
  *state = kRelease;
  HIP(hipStreamSynchronize(stream));
  print_sum("out", out, 128);
}
