// A captured graph (a memset, `accumulate`, `apply`) is destroyed once instantiated, and replayed 5 times.
// Plant: B's `accumulate` goes wrong at index 7 when the step counter on the device shows the third replay.
// Verdict: launch 5, the 3rd of `accumulate`; arg0, index 7; a graph node, on the third replay.
#include "../program.h"

constexpr int kCount = 256;

__global__ void accumulate(float *gradient, const float *weights, const int *done, int wrong_replay) {
  int i = global_id();
  gradient[i] += weights[i] * (*done + 1 == wrong_replay && i == 7 ? 3 : 0.5f);
}

__global__ void apply(float *weights, const float *gradient, int *done) {
  weights[global_id()] -= 0.1f * gradient[global_id()];
  if (global_id() == 0) ++*done;
}

int main(int, char **argv) {
  float *weights = upload(samples(kCount)), *gradient = fresh<float>(kCount);
  int *done = zeros<int>(1);
  hipStream_t stream = new_stream();
  hipGraph_t graph;
  hipGraphExec_t executable;
  HIP(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  HIP(hipMemsetAsync(gradient, 0, kCount * sizeof(float), stream));
  accumulate<<<1, kCount, 0, stream>>>(gradient, weights, done, given(argv, "bad") ? 3 : 0);
  apply<<<1, kCount, 0, stream>>>(weights, gradient, done);
  HIP(hipStreamEndCapture(stream, &graph));
  HIP(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  HIP(hipGraphDestroy(graph));
  for (int replay = 0; replay < 5; ++replay) HIP(hipGraphLaunch(executable, stream));
  HIP(hipStreamSynchronize(stream));
  print_sum("weights", weights, kCount);
}
