// Launches that go wrong without their attributes: a cluster, a large tile, and a barrier for the whole grid.
#include <cooperative_groups.h>

#include "../program.h"

namespace cg = cooperative_groups;
constexpr int kBlock = 128, kBlocks = 4, kTileBytes = 100 << 10;

__global__ void swap_in_cluster(float *data) {
  __shared__ float tile[kBlock];
  tile[threadIdx.x] = data[global_id()];
  cg::cluster_group cluster = cg::this_cluster();
  cluster.sync();
  data[global_id()] =
      cluster.map_shared_rank(tile, cluster.num_blocks() - 1 - cluster.block_rank())[threadIdx.x];
  cluster.sync();
}

__global__ void through_large_tile(float *data) {
  extern __shared__ float large[];
  large[kTileBytes / sizeof(float) - 1 - threadIdx.x] = data[global_id()];
  __syncthreads();
  data[global_id()] = large[kTileBytes / sizeof(float) - kBlock + threadIdx.x];
}

__global__ void reverse_grid(float *data) {
  float value = data[global_id()];
  cg::this_grid().sync();
  data[kBlocks * kBlock - 1 - global_id()] = value;
}

int main() {
  float *data = upload(samples(kBlocks * kBlock));
  cudaStream_t stream = new_stream();
  cudaLaunchAttribute cluster = {cudaLaunchAttributeClusterDimension};
  cluster.val.clusterDim = {2, 1, 1};
  cudaLaunchConfig_t config = {kBlocks, kBlock, 0, stream, &cluster, 1};
  HIP(cudaFuncSetAttribute(through_large_tile, cudaFuncAttributeMaxDynamicSharedMemorySize, kTileBytes));
  void *arguments[] = {&data};
  auto launch_all = [&] {
    HIP(cudaLaunchKernelEx(&config, swap_in_cluster, data));
    through_large_tile<<<kBlocks, kBlock, kTileBytes, stream>>>(data);
    HIP(cudaLaunchCooperativeKernel((void *)reverse_grid, kBlocks, kBlock, arguments, 0, stream));
  };
  launch_all();

  cudaGraph_t graph;
  cudaGraphExec_t executable;
  HIP(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  launch_all();
  HIP(cudaStreamEndCapture(stream, &graph));
  HIP(cudaGraphInstantiateWithFlags(&executable, graph, 0));
  HIP(cudaGraphLaunch(executable, stream));
  HIP(cudaDeviceSynchronize());
}
