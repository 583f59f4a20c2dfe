// Kernels that reach memory by routes which are hard to see. "bad" changes what they write, and nothing is
// ever copied back. A scenario that the machine cannot run prints "unsupported". With -rdc=true, kernels can
// launch kernels.
#include <cuda.h>

#include "../program.h"

#define DRIVER(call) EXPECT((call) == CUDA_SUCCESS)

constexpr int kCount = 64;
bool bad;
__device__ int counts[kCount];

// The bad run has a second row of blocks.
dim3 grid() { return {1, bad ? 2u : 1u}; }
__device__ void stamp(int *values) { values[threadIdx.x] = gridDim.y; }

__global__ void in_variable() { stamp(counts); }
__global__ void in_local_variable() {
  static int local[kCount];
  atomicMax(local + threadIdx.x, gridDim.y);
}
__global__ void in_argument(int *values) { stamp(values); }
__global__ void from_end(int *end) { stamp(end - kCount); }
__global__ void in_table(int **table) { stamp(table[0]); }
__global__ void in_surface(cudaSurfaceObject_t surface) { surf1Dwrite(gridDim.y, surface, 4 * threadIdx.x); }
__global__ void sample(cudaTextureObject_t texture, int *out, size_t one) {
  out[threadIdx.x] = tex1Dfetch<int>(texture, threadIdx.x) * one;
}

void require(bool supported) {
  if (!supported) exit(puts("unsupported") < 0);
}

void variable() { in_variable<<<grid(), kCount>>>(); }
void local_variable() { in_local_variable<<<grid(), kCount>>>(); }
void end_pointer() { from_end<<<grid(), kCount>>>(zeros<int>(kCount) + kCount); }

void host_memory() {
  int unified;
  HIP(cudaDeviceGetAttribute(&unified, cudaDevAttrPageableMemoryAccess, 0));
  require(unified);
  in_argument<<<grid(), kCount>>>(new int[kCount]());
}

void other_context_destroyed() {
  int *values = zeros<int>(kCount);
  CUcontext other;
  DRIVER(cuCtxCreate(&other, nullptr, 0, 0));
  DRIVER(cuCtxDestroy(other));
  in_table<<<grid(), kCount>>>(upload<int *>({values}));
}

// The host writes what passes for device memory between two launches, as MPI may.
void query() {
  CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED};
  properties.location = {CU_MEM_LOCATION_TYPE_HOST_NUMA, 0};
  CUmemAccessDesc access[] = {{{CU_MEM_LOCATION_TYPE_DEVICE, 0}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE},
                              {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE}};
  size_t size = 2 << 20;
  CUmemGenericAllocationHandle handle;
  CUdeviceptr address;
  require(cuMemCreate(&handle, size, &properties, 0) == CUDA_SUCCESS);
  DRIVER(cuMemAddressReserve(&address, size, 0, 0, 0));
  DRIVER(cuMemMap(address, size, 0, handle, 0));
  DRIVER(cuMemSetAccess(address, size, access, 2));
  int *values = reinterpret_cast<int *>(address);
  HIP(cudaMemset(values, 0, size));
  add<<<1, kCount>>>(values, 1);
  while (cudaStreamQuery(nullptr) == cudaErrorNotReady) continue;
  values[0] = bad ? 7 : 5;
  add<<<1, kCount>>>(values, 1);
}

void linear_texture() {
  cudaResourceDesc resource{cudaResourceTypeLinear};
  resource.res.linear = {upload(sequence<int>(kCount)), cudaCreateChannelDesc<int>(), sizeof(int[kCount])};
  cudaTextureDesc sampling{};
  cudaTextureObject_t texture;
  HIP(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
  sample<<<1, kCount>>>(texture, zeros<int>(kCount), 1);
}

void array_surface() {
  cudaResourceDesc resource{cudaResourceTypeArray};
  cudaChannelFormatDesc format = cudaCreateChannelDesc<unsigned>();
  cudaSurfaceObject_t surface;
  HIP(cudaMallocArray(&resource.res.array.array, &format, kCount, 0, cudaArraySurfaceLoadStore));
  HIP(cudaCreateSurfaceObject(&surface, &resource));
  in_surface<<<grid(), kCount>>>(surface);
}

#ifdef __CUDACC_RDC__
__global__ void launch_kernel(unsigned rows) { in_variable<<<{1, rows}, kCount>>>(); }
__global__ void launch_graph(cudaGraphExec_t graph) { cudaGraphLaunch(graph, cudaStreamGraphTailLaunch); }

void nested() { launch_kernel<<<1, 1>>>(grid().y); }

template <class Work>
cudaGraphExec_t instantiate(cudaStream_t stream, Work work) {
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  HIP(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  work();
  HIP(cudaStreamEndCapture(stream, &graph));
  HIP(cudaGraphInstantiate(&executable, graph, cudaGraphInstantiateFlagDeviceLaunch));
  HIP(cudaGraphUpload(executable, stream));
  return executable;
}

void nested_graph() {
  cudaStream_t stream = new_stream();
  int *values = zeros<int>(kCount);
  cudaGraphExec_t inner = instantiate(stream, [=] { in_argument<<<1, kCount, 0, stream>>>(values); });
  HIP(cudaGraphLaunch(instantiate(stream, [=] { launch_graph<<<1, 1, 0, stream>>>(inner); }), stream));
  HIP(cudaStreamSynchronize(stream));
  EXPECT(download(values, 1)[0] == 1);
}
#endif

int main(int, char **argv) {
  bad = given(argv, "bad");
  HIP(cudaFree(nullptr));
  run_scenario(argv, {{"variable", variable},
                      {"local_variable", local_variable},
                      {"end_pointer", end_pointer},
                      {"host_memory", host_memory},
                      {"other_context_destroyed", other_context_destroyed},
                      {"query", query},
                      {"texture", linear_texture},
#ifdef __CUDACC_RDC__
                      {"nested", nested},
                      {"nested_graph", nested_graph},
#endif
                      {"surface", array_surface}});
  HIP(cudaDeviceSynchronize());
}
