// Bursts of launches in one stream. Each ends in another way, and is followed by a write from elsewhere that
// a late digest would take in.
#include <unistd.h>

#include <thread>

#include "program.h"

constexpr size_t kCount = 64, kBurst = 12;

__global__ void advance(float *x) { x[threadIdx.x] += threadIdx.x; }

static float *x;

static void burst(hipStream_t stream) {
  for (size_t i = 0; i < kBurst; i++) advance<<<1, kCount, 0, stream>>>(x);
}

static void overwrite(hipStream_t stream) {
  HIP(hipMemsetAsync(x, 0, 4 * kCount, stream));
  HIP(hipStreamSynchronize(stream));
}

int main(int, char **argv) {
  hipStream_t stream = new_stream(), other = new_stream(), brief = new_stream();
  hipEvent_t event;
  hipGraph_t graph;
  hipGraphExec_t executable;
  HIP(hipEventCreate(&event));
  x = fresh<float>(kCount);
  overwrite(other);

  burst(stream);
  while (hipStreamQuery(stream) == hipErrorNotReady) continue;
  overwrite(other);

  burst(stream);
  HIP(hipEventRecord(event, stream));
  HIP(hipStreamWaitEvent(other, event, 0));
  overwrite(other);

  burst(stream);
  std::thread([&] { HIP(hipStreamSynchronize(stream)); }).join();
  overwrite(other);

  burst(brief);
  HIP(hipStreamDestroy(brief));
  HIP(hipDeviceSynchronize());
  overwrite(other);

  burst(stream);
  HIP(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  usleep(10000);
  advance<<<1, kCount, 0, stream>>>(x);
  HIP(hipStreamEndCapture(stream, &graph));
  size_t nodes = 0;
  HIP(hipGraphGetNodes(graph, nullptr, &nodes));
  EXPECT(nodes == 1);
  HIP(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));

  burst(stream);
  HIP(hipGraphLaunch(executable, stream));
  HIP(hipStreamSynchronize(stream));

  burst(stream);
  if (!given(argv, "abort")) return 0;
  sleep(2);
  abort();
}
