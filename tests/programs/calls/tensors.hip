// Carves tensors out of one block and reports them, as PyTorch's allocator does. Link with c10.c.
#include "../program.h"

extern "C" void report_memory(void *block,
                              long size) __asm__("_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE");

struct Arguments {
  int *values, *padding;
};

__global__ void bump(Arguments arguments) { arguments.values[global_id()]++; }

__global__ void bump_first(int **table) { table[0][global_id()]++; }

__global__ void ramp(float *out, float slope) { out[global_id()] = slope * global_id(); }

__global__ void twice(float *out, const float *in) { out[global_id()] = 2 * in[global_id()]; }

namespace {

char *pool;
hipStream_t stream;

int *take(size_t offset, long size) {
  report_memory(pool + offset, size);
  return (int *)(pool + offset);
}

void enqueue(int *values, int *padding = nullptr) { bump<<<1, 64, 0, stream>>>({values, padding}); }

template <class Work>
hipGraphExec_t capture(Work work) {
  hipGraph_t graph;
  hipGraphExec_t executable;
  HIP(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  work();
  HIP(hipStreamEndCapture(stream, &graph));
  HIP(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  return executable;
}

// The second launch has a stale pointer to a freed tensor in its padding.
void eager() {
  int *first = take(0, 512), *second = take(512, 1024);
  enqueue(first);
  report_memory(first, -512);
  enqueue(second, first);
}

// Two temporaries take turns in one place.
void graph() {
  hipGraphExec_t executable = capture([] {
    for (long size : {512, 1024}) {
      enqueue(take(0, size));
      report_memory(pool, -size);
    }
  });
  for (int i = 0; i < 2; ++i) HIP(hipGraphLaunch(executable, stream));
}

// A node's padding points to a tensor whose place is reused before the replay.
void stray_in_graph() {
  int *state = take(4096, 512), *old = take(512, 512);
  hipGraphExec_t executable = capture([=] { enqueue(state, old); });
  report_memory(old, -512);
  int *live = take(0, 2048);
  HIP(hipGraphLaunch(executable, stream));
  enqueue(live);
}

// As under torch.compile, a graph reuses the place of its input, which is refilled before each replay.
void reuse_input(size_t offset, long size) {
  int *input = take(0, 1024);
  enqueue(input);
  hipGraphExec_t executable = capture([=] {
    enqueue(input);
    report_memory(input, -1024);
    enqueue(take(offset, size));
    report_memory(pool + offset, -size);
  });
  for (int i = 0; i < 2; ++i) {
    enqueue(input);
    HIP(hipGraphLaunch(executable, stream));
  }
}

// The input is written before the capture, in which a temporary then starts below it and overlaps it.
void written_before_capture(float slope) {
  float *input = (float *)take(512, 1024), *result = (float *)take(4096, 1024);
  ramp<<<4, 64, 0, stream>>>(input, slope);
  hipGraphExec_t executable = capture([=] {
    twice<<<4, 64, 0, stream>>>(result, input);
    report_memory(input, -1024);
    twice<<<4, 64, 0, stream>>>((float *)take(0, 1024), result);
  });
  HIP(hipGraphLaunch(executable, stream));
  HIP(hipStreamSynchronize(stream));
  print_sum("result", result, 256);
}

// A later temporary joins the place of a table of pointers to the input's.
void table_beside_input() {
  int *input = take(0, 1024), **pinned;
  HIP(hipHostMalloc(&pinned, sizeof *pinned));
  *pinned = take(4096, 512);
  hipGraphExec_t executable = capture([=] {
    enqueue(input);
    HIP(hipMemcpyAsync(take(1024, 512), pinned, sizeof *pinned, hipMemcpyHostToDevice, stream));
    bump_first<<<1, 64, 0, stream>>>((int **)(pool + 1024));
    enqueue(take(512, 1024));
  });
  HIP(hipGraphLaunch(executable, stream));
}

// The backward graph is captured after the forward one has run, and reuses the place of an activation.
void two_graphs() {
  int *activation;
  HIP(hipGraphLaunch(capture([&] { enqueue(activation = take(0, 512)); }), stream));
  hipGraphExec_t backward = capture([=] {
    enqueue(activation);
    report_memory(activation, -512);
    enqueue(take(0, 1024));
  });
  HIP(hipGraphLaunch(backward, stream));
}

}  // namespace

int main(int, char **argv) {
  pool = zeros<char>(8192);
  stream = new_stream();
  HIP(hipDeviceSynchronize());
  run_scenario(argv, {{"eager", eager},
                      {"graph", graph},
                      {"stray_in_graph", stray_in_graph},
                      {"within_input", [] { reuse_input(0, 512); }},
                      {"across_input", [] { reuse_input(512, 1024); }},
                      {"written_before_capture", [] { written_before_capture(1); }},
                      {"wrong_before_capture", [] { written_before_capture(1.5); }},
                      {"table_beside_input", table_beside_input},
                      {"two_graphs", two_graphs}});
  HIP(hipDeviceSynchronize());
}
