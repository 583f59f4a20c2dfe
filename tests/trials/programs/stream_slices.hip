// Eight streams work on slices of one allocation that is never copied back.
#include "trial.h"

__global__ void touch(float *slice, int step) { slice[TID] += step + (BAD && step == 78); }

int main() {
  float *result = fill(device()), *slices = device(8 * 1024);
  hipStream_t streams[8];
  OK(hipMemset(slices, 0, 8 * 4096));
  OK(hipDeviceSynchronize());
  for (auto &stream : streams) OK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
  for (int step = 0; step < 80; step++)
    touch<<<8, 128, 0, streams[step % 8]>>>(slices + step % 8 * 1024, step);
  return finish(result);
}
