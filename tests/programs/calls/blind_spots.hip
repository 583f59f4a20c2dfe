// Kernels that reach memory by routes which are hard to see. "bad" changes what they write, and nothing is
// ever copied back. Link with c10.c and textures.c, and with libhsa-runtime64.
#include <hsa/hsa.h>
#include <unistd.h>

#include "../program.h"

extern "C" void report_memory(void *block,
                              long size) __asm__("_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE");

constexpr int kCount = 64;

struct View {
  int *values;
  int count;
};

struct __attribute__((packed)) Packed {
  char flag;
  int *values;
};

// The bad run has a second row of blocks.
__device__ void bump(int *values) { values[threadIdx.x] = gridDim.y; }

__global__ void in_struct(View view) { bump(view.values); }
__global__ void in_packed(Packed packed) { bump(packed.values); }
__global__ void in_structs(View *views, int index) { bump(views[index].values); }
__global__ void build(View *views, int *values) { views->values = values; }
__global__ void before(int *end) { bump(end - kCount); }
__global__ void plain(int *values) { values[threadIdx.x]++; }
__global__ void sample(unsigned long long handle, int *out) { out[threadIdx.x] = handle != 0; }

namespace {

bool bad;

dim3 grid() { return {1, bad ? 2u : 1u}; }

void packed() { in_packed<<<grid(), kCount>>>({1, zeros<int>(kCount)}); }

void host_memory() { in_struct<<<grid(), kCount>>>({new int[kCount](), kCount}); }

void negative_index() { before<<<grid(), kCount>>>(zeros<int>(2 * kCount) + kCount); }

void freed_tensor() {
  int *tensor = zeros<int>(kCount);
  report_memory(tensor, sizeof(int[kCount]));
  report_memory(tensor, -long(sizeof(int[kCount])));
  in_struct<<<grid(), kCount>>>({tensor, kCount});
}

void built_structs() {
  View *views = zeros<View>(1);
  build<<<1, 1>>>(views, zeros<int>(kCount));
  in_structs<<<grid(), kCount>>>(views, 0);
}

// The one entry that matters lies past the first 64 KiB.
void long_pinned_table() {
  constexpr int kEntries = 5000;
  View *views;
  HIP(hipHostMalloc(&views, kEntries * sizeof(View)));
  std::fill_n(views, kEntries, View{zeros<int>(kCount), kCount});
  views[kEntries - 1].values = zeros<int>(kCount);
  in_structs<<<grid(), kCount>>>(views, kEntries - 1);
}

// The host writes device memory between two launches, as MPI may. Needs CPU_HSA_PROTECT=0.
template <class Query>
void write_after(Query query) {
  int *values = zeros<int>(kCount);
  plain<<<1, kCount>>>(values);
  while (query() == hipErrorNotReady) usleep(100);
  values[0] = bad ? 7 : 5;
  plain<<<1, kCount>>>(values);
}

void stream_query() {
  write_after([] { return hipStreamQuery(nullptr); });
}

void event_query() {
  hipEvent_t event;
  HIP(hipEventCreate(&event));
  HIP(hipEventRecord(event));
  write_after([=] { return hipEventQuery(event); });
}

void hsa_queue() {
  hsa_agent_t gpu;
  hsa_queue_t *queue;
  plain<<<1, kCount>>>(zeros<int>(kCount));
  hsa_iterate_agents(
      [](hsa_agent_t agent, void *last) { return *(hsa_agent_t *)last = agent, hsa_status_t(); }, &gpu);
  EXPECT(!hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_MULTI, nullptr, nullptr, 0, 0, &queue));
}

hipResourceDesc resource(hipResourceType type) {
  hipResourceDesc description{type};
  description.res.linear.devPtr = upload(sequence<int>(kCount));
  return description;
}

void linear_texture() {
  hipResourceDesc linear = resource(hipResourceTypeLinear);
  hipTextureObject_t handle;
  int *out = zeros<int>(kCount);
  HIP(hipCreateTextureObject(&handle, &linear, nullptr, nullptr));
  sample<<<1, kCount>>>((unsigned long long)handle, out);
  HIP(hipDestroyTextureObject(handle));
  sample<<<1, kCount>>>((unsigned long long)handle, out);
}

void surface() {
  hipResourceDesc array = resource(hipResourceTypeArray);
  hipSurfaceObject_t handle;
  int *out = zeros<int>(kCount);
  HIP(hipCreateSurfaceObject(&handle, &array));
  sample<<<1, kCount>>>((unsigned long long)handle, out);
  sample<<<1, kCount>>>(0, out);
}

}  // namespace

int main(int, char **argv) {
  bad = given(argv, "bad");
  run_scenario(argv, {{"packed", packed},
                      {"host_memory", host_memory},
                      {"negative_index", negative_index},
                      {"freed_tensor", freed_tensor},
                      {"built_structs", built_structs},
                      {"long_pinned_table", long_pinned_table},
                      {"stream_query", stream_query},
                      {"event_query", event_query},
                      {"hsa_queue", hsa_queue},
                      {"texture", linear_texture},
                      {"surface", surface}});
  HIP(hipDeviceSynchronize());
}
