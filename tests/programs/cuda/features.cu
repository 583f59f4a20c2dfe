// What only CUDA's API has, or has in another form. Each scenario leaves 64 integers that all equal 11.
#include <cuda.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "../program.h"

#define DRIVER(call) EXPECT((call) == CUDA_SUCCESS)

constexpr int kCount = 64;
constexpr size_t kBytes = kCount * sizeof(int);
int *values;
cudaStream_t stream;
__device__ int stored[kCount];
__managed__ int shared_with_host[kCount];

__global__ void from_symbol(int *out) { out[global_id()] = ++stored[global_id()]; }

__global__ void from_managed_variable(int *out) { out[global_id()] = ++shared_with_host[global_id()]; }

__global__ void reverse_and_add(int *out, const int *in, int count) {
  out[count - 1 - global_id()] = in[global_id()] + 1;
}

__global__ void add_cluster_size(int *out) {
  unsigned blocks;
  asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(blocks));
  out[global_id()] += blocks;
}

void add_both(int *to, cudaStream_t on = stream) {
  add<<<1, kCount, 0, on>>>(to, 1);
  add<<<1, kCount, 0, on>>>(to, 10);
}

void finish_from(int *from) {
  HIP(cudaMemsetAsync(from, 0, kBytes, stream));
  add_both(from);
  HIP(cudaMemcpyAsync(values, from, kBytes, cudaMemcpyDefault, stream));
}

template <class Work>
cudaGraph_t capture(Work work) {
  cudaGraph_t graph;
  HIP(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  work();
  HIP(cudaStreamEndCapture(stream, &graph));
  return graph;
}

cudaGraphExec_t run(cudaGraph_t graph) {
  cudaGraphExec_t executable;
  HIP(cudaGraphInstantiate(&executable, graph));
  HIP(cudaGraphLaunch(executable, stream));
  return executable;
}

void virtual_memory() {
  CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED};
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  size_t piece;
  CUdeviceptr base;
  DRIVER(cuMemGetAllocationGranularity(&piece, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  DRIVER(cuMemAddressReserve(&base, 64 * piece, 0, 0, 0));
  for (int i = 0; i < 2; ++i) {
    CUmemGenericAllocationHandle handle;
    DRIVER(cuMemCreate(&handle, piece, &properties, 0));
    DRIVER(cuMemMap(base + i * piece, piece, 0, handle, 0));
    DRIVER(cuMemRelease(handle));
    DRIVER(cuMemSetAccess(base + i * piece, piece, &access, 1));
  }
  finish_from(reinterpret_cast<int *>(base + piece - kBytes / 2));
  HIP(cudaStreamSynchronize(stream));
  DRIVER(cuMemUnmap(base, 2 * piece));
}

void pooled() {
  int *block;
  HIP(cudaMallocAsync(&block, kBytes, stream));
  finish_from(block);
  HIP(cudaFreeAsync(block, stream));
}

void managed() {
  int *block;
  HIP(cudaMallocManaged(&block, kBytes));
  finish_from(block);
}

void registered() {
  alignas(4096) static int block[1024];
  HIP(cudaHostRegister(block, sizeof block, cudaHostRegisterMapped));
  add_both(block);
  HIP(cudaMemcpyAsync(values, block, kBytes, cudaMemcpyDefault, stream));
}

void pitched() {
  int *block;
  size_t pitch;
  HIP(cudaMallocPitch(&block, &pitch, kBytes / 4, 4));
  HIP(cudaMemset2D(block, pitch, 0, kBytes / 4, 4));
  std::vector<int> host(kCount, 10);
  HIP(cudaMemcpy2D(block, pitch, host.data(), kBytes / 4, kBytes / 4, 4, cudaMemcpyDefault));
  cudaMemcpy3DParms copy{.srcPtr = {block, pitch, kBytes / 4, 2},
                         .dstPtr = {values, kBytes / 4, kBytes / 4, 2},
                         .extent = {kBytes / 4, 2, 2},
                         .kind = cudaMemcpyDefault};
  HIP(cudaMemcpy3D(&copy));
  add<<<1, kCount>>>(values, 1);
}

void symbol() {
  std::vector<int> host(kCount, 10);
  HIP(cudaMemcpyToSymbol(stored, host.data(), kBytes));
  from_symbol<<<1, kCount>>>(values);
}

void managed_variable() {
  std::fill_n(shared_with_host, kCount, 10);
  from_managed_variable<<<1, kCount>>>(values);
}

void cooperative() {
  int amount = 11;
  void *arguments[] = {&values, &amount};
  HIP(cudaLaunchCooperativeKernel((void *)add<int>, 1, kCount, arguments, 0, stream));
}

// Starts this program again, as `borrow`, and hands it the memory through its input.
void lend() {
  cudaIpcMemHandle_t handle;
  HIP(cudaIpcGetMemHandle(&handle, values));
  HIP(cudaDeviceSynchronize());
  FILE *child = popen(("/proc/" + std::to_string(getpid()) + "/exe borrow").c_str(), "w");
  EXPECT(fwrite(&handle, sizeof handle, 1, child) == 1 && pclose(child) == 0);
}

void borrow() {
  cudaIpcMemHandle_t handle;
  EXPECT(fread(&handle, sizeof handle, 1, stdin) == 1);
  HIP(cudaIpcOpenMemHandle((void **)&values, handle, cudaIpcMemLazyEnablePeerAccess));
  add_both(values);
}

void per_thread() { add_both(values, cudaStreamPerThread); }

void graph() {
  int *scratch = fresh<int>(kCount);
  cudaGraph_t inner = capture([&] { finish_from(scratch); }), outer;
  cudaGraphNode_t node;
  HIP(cudaGraphCreate(&outer, 0));
  HIP(cudaGraphAddChildGraphNode(&node, outer, nullptr, 0, inner));
  cudaGraphExec_t executable = run(outer);
  HIP(cudaGraphDestroy(outer));
  HIP(cudaGraphLaunch(executable, stream));
}

void graph_updated() {
  cudaGraphExec_t executable = run(capture([] { add<<<1, kCount, 0, stream>>>(values, 1); }));
  cudaGraphExecUpdateResultInfo result;
  HIP(cudaGraphExecUpdate(executable, capture([] { add<<<1, kCount, 0, stream>>>(values, 10); }), &result));
  HIP(cudaGraphLaunch(executable, stream));
}

void graph_with_clusters() {
  cudaLaunchAttribute cluster{.id = cudaLaunchAttributeClusterDimension};
  cluster.val.clusterDim = {2, 1, 1};
  cudaLaunchConfig_t config{2, kCount / 2, 0, stream, &cluster, 1};
  run(capture([&] {
    add<<<1, kCount, 0, stream>>>(values, 9);
    HIP(cudaLaunchKernelEx(&config, add_cluster_size, values));
  }));
}

// Made out of order, with a host node; then one node is changed and one disabled.
void graph_by_hand() {
  static int calls;
  int amount = 100;
  void *arguments[] = {&values, &amount};
  cudaKernelNodeParams kernel{(void *)add<int>, 1, kCount, 0, arguments};
  cudaHostNodeParams host{[](void *) { ++calls; }, nullptr};
  cudaGraph_t graph;
  cudaGraphNode_t nodes[3];
  cudaGraphExec_t executable;
  HIP(cudaGraphCreate(&graph, 0));
  HIP(cudaGraphAddKernelNode(&nodes[2], graph, nullptr, 0, &kernel));
  HIP(cudaGraphAddHostNode(&nodes[1], graph, nullptr, 0, &host));
  HIP(cudaGraphAddKernelNode(&nodes[0], graph, nullptr, 0, &kernel));
  HIP(cudaGraphAddDependencies(graph, nodes, nodes + 1, nullptr, 2));
  HIP(cudaGraphInstantiate(&executable, graph));
  amount = 11;
  HIP(cudaGraphExecKernelNodeSetParams(executable, nodes[2], &kernel));
  HIP(cudaGraphNodeSetEnabled(executable, nodes[0], 0));
  HIP(cudaGraphLaunch(executable, stream));
  HIP(cudaStreamSynchronize(stream));
  EXPECT(calls == 1);
}

void graph_with_branches() {
  int *scratch = zeros<int>(kCount);
  cudaStream_t side = new_stream();
  cudaEvent_t event;
  HIP(cudaEventCreate(&event));
  run(capture([&] {
    HIP(cudaEventRecord(event, stream));
    HIP(cudaStreamWaitEvent(side, event));
    add<<<1, kCount, 0, stream>>>(scratch, 1);
    add<<<1, kCount, 0, side>>>(values, 1);
    HIP(cudaEventRecord(event, side));
    HIP(cudaStreamWaitEvent(stream, event));
    add<<<1, kCount, 0, stream>>>(values, 10);
  }));
}

// So many launches are queued that the tracer's memory for them is used over again.
void graph_launched_often() {
  cudaGraphExec_t executable = run(capture([] {
    for (int i = 0; i < 100; ++i) add<<<1, kCount, 0, stream>>>(values, 1);
  }));
  for (int i = 1; i < 200; ++i) HIP(cudaGraphLaunch(executable, stream));
  add<<<1, kCount, 0, stream>>>(values, 11 - 200 * 100);
}

// Each kernel at once overwrites what the digests before it read, and reads what the one before it wrote.
void graph_over_large_arrays() {
  constexpr int kLarge = 24 << 20;
  int *arrays[] = {zeros<int>(kLarge), zeros<int>(kLarge)};
  cudaGraphExec_t executable = run(capture([&] {
    for (int i = 0; i < 10; ++i)
      reverse_and_add<<<kLarge / 256, 256, 0, stream>>>(arrays[(i + 1) % 2], arrays[i % 2], kLarge);
  }));
  HIP(cudaGraphLaunch(executable, stream));
  HIP(cudaStreamSynchronize(stream));
  EXPECT(download(arrays[0], kLarge) == std::vector<int>(kLarge, 20));
  add_both(values);
}

void graph_that_allocates() { run(capture(pooled)); }

void graph_memory() {
  int *block;
  run(capture([&] { HIP(cudaMallocAsync(&block, kBytes, stream)); }));
  finish_from(block);
  HIP(cudaFreeAsync(block, stream));
}

void graph_past_a_lowered_limit() {
  constexpr int kShared = 64 << 10;
  cudaGraphExec_t executable;
  HIP(cudaFuncSetAttribute(add<int>, cudaFuncAttributeMaxDynamicSharedMemorySize, kShared));
  HIP(cudaGraphInstantiate(&executable, capture([] {
    for (int amount : {1, 10}) add<<<1, kCount, kShared, stream>>>(values, amount);
  })));
  HIP(cudaFuncSetAttribute(add<int>, cudaFuncAttributeMaxDynamicSharedMemorySize, 1024));
  HIP(cudaGraphLaunch(executable, stream));
}

void after_reset() {
  add_both(values);
  HIP(cudaDeviceReset());
  values = zeros<int>(kCount);
  add_both(values, nullptr);
}

// Launches until its input ends, for a tracer to attach to.
void serve() {
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  int *counter = zeros<int>(1 << 20);
  add<<<1, kCount>>>(counter, 0);
  for (std::string line; std::cout << download(counter, 1)[0] << std::endl, std::getline(std::cin, line);)
    for (int i = 0; i < 5; ++i) add<<<1, kCount>>>(counter, 1);
  add_both(values);
}

int main(int, char **argv) {
  values = zeros<int>(kCount);
  HIP(cudaStreamCreate(&stream));
  run_scenario(argv, {{"virtual", virtual_memory},
                      {"pooled", pooled},
                      {"graph_over_large_arrays", graph_over_large_arrays},
                      {"graph_launched_often", graph_launched_often},
                      {"managed", managed},
                      {"registered", registered},
                      {"pitched", pitched},
                      {"symbol", symbol},
                      {"managed_variable", managed_variable},
                      {"cooperative", cooperative},
                      {"lend", lend},
                      {"borrow", borrow},
                      {"per_thread", per_thread},
                      {"graph", graph},
                      {"graph_by_hand", graph_by_hand},
                      {"graph_updated", graph_updated},
                      {"graph_with_clusters", graph_with_clusters},
                      {"graph_with_branches", graph_with_branches},
                      {"graph_that_allocates", graph_that_allocates},
                      {"graph_memory", graph_memory},
                      {"graph_past_a_lowered_limit", graph_past_a_lowered_limit},
                      {"after_reset", after_reset},
                      {"serve", serve}});
  HIP(cudaDeviceSynchronize());
  EXPECT(download(values, kCount) == std::vector<int>(kCount, 11));
}
