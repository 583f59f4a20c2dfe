// One scenario for each kind of race. With `bad`, each lacks one wait.
#include "common.h"

// Nothing says whether it reads `in`.
__global__ void consume_mutable(int *out, int *in) { out[threadIdx.x] += in[threadIdx.x] + 1; }

namespace {

void kernel_reads() {
  produce<<<1, kCount, 0, first>>>(data, 1);
  if (!bad) order(first, second);
  consume<<<1, kCount, 0, second>>>(result, data);
}

void copy_reads() {
  int *host = pinned();
  produce<<<1, kCount, 0, first>>>(data, 1);
  if (!bad) order(first, second);
  HIP(hipMemcpyAsync(host, data, kBytes, hipMemcpyDeviceToHost, second));
}

void kernel_reads_upload() {
  upload_async(data, pinned(), first);
  if (!bad) order(first, second);
  consume<<<1, kCount, 0, second>>>(result, data);
}

void mutable_pointer() {
  produce<<<1, kCount, 0, first>>>(data, 1);
  if (!bad) order(first, second);
  consume_mutable<<<1, kCount, 0, second>>>(result, data);
}

void three_times() {
  for (int step = 1; step <= 3; ++step) {
    produce<<<1, kCount, 0, first>>>(data, step);
    if (!bad) order(first, second);
    consume<<<1, kCount, 0, second>>>(result, data);
    HIP(hipDeviceSynchronize());
  }
}

void kernel_overwrites() {
  consume<<<1, kCount, 0, first>>>(result, data);
  if (!bad) order(first, second);
  produce<<<1, kCount, 0, second>>>(data, 1);
}

void two_writes() {
  produce<<<1, kCount, 0, first>>>(data, 1);
  if (!bad) order(first, second);
  produce<<<1, kCount, 0, second>>>(data, 2);
}

// The slices share one element. Every byte of it changes twice.
void overlapping_slices() {
  int *whole = zeros<int>(2 * kCount);
  produce<<<1, kCount, 0, first>>>(whole, 0x01010101);
  if (!bad) order(first, second);
  produce<<<1, kCount, 0, second>>>(whole + kCount - 1, 0x02020202);
}

// A block of the first stream, freed there while the second may still read it.
int *lend_and_free(void (*read)(const int *)) {
  int *block = from_pool(first);
  produce<<<1, kCount, 0, first>>>(block, 1);
  order(first, second);
  read(block);
  if (!bad) order(second, first);
  HIP(hipFreeAsync(block, first));
  return block;
}

void early_free() {
  lend_and_free(
      [](const int *block) { HIP(hipMemcpyAsync(pinned(), block, kBytes, hipMemcpyDeviceToHost, second)); });
}

void pool_reuse() {
  int *freed = lend_and_free([](const int *block) { consume<<<1, kCount, 0, second>>>(result, block); });
  int *block = from_pool(first);
  EXPECT(block == freed);
  produce<<<1, kCount, 0, first>>>(block, 2);
}

void refill() {
  int *host = pinned();
  upload_async(data, host, first);
  if (!bad) HIP(hipStreamSynchronize(first));
  fill(host, 2);
  upload_async(result, host, first);
}

// The wait is there, but comes after the refill.
void refill_before_wait() {
  int *host = pinned();
  upload_async(data, host, first);
  if (bad) fill(host, 2);
  HIP(hipStreamSynchronize(first));
  if (!bad) fill(host, 2);
  upload_async(result, host, first);
}

// No later op reaches the buffer, so none of their operands shows the change.
void last_refill() {
  int *host = pinned();
  upload_async(data, host, first);
  if (!bad) HIP(hipStreamSynchronize(first));
  fill(host, 2);
}

void managed() {
  int *shared;
  HIP(hipMallocManaged(&shared, kBytes));
  fill(shared, 1);
  consume<<<1, kCount, 0, first>>>(result, shared);
  if (!bad) HIP(hipStreamSynchronize(first));
  fill(shared, 2);
  consume<<<1, kCount, 0, first>>>(data, shared);
}

void graph_branches() {
  hipGraph_t graph;
  hipGraphExec_t exec;
  hipGraphNode_t writer, reader;
  int base = 1;
  void *writes[] = {&data, &base}, *reads[] = {&result, &data};
  hipKernelNodeParams node{};
  node.gridDim = 1, node.blockDim = kCount;
  HIP(hipGraphCreate(&graph, 0));
  node.func = (void *)produce, node.kernelParams = writes;
  HIP(hipGraphAddKernelNode(&writer, graph, nullptr, 0, &node));
  node.func = (void *)consume, node.kernelParams = reads;
  HIP(hipGraphAddKernelNode(&reader, graph, bad ? nullptr : &writer, bad ? 0 : 1, &node));
  HIP(hipGraphInstantiate(&exec, graph, nullptr, nullptr, 0));
  HIP(hipGraphLaunch(exec, first));
}

}  // namespace

int main(int, char **argv) {
  return run_scenarios(argv, {{"kernel_reads", kernel_reads},
                              {"copy_reads", copy_reads},
                              {"kernel_reads_upload", kernel_reads_upload},
                              {"mutable_pointer", mutable_pointer},
                              {"three_times", three_times},
                              {"kernel_overwrites", kernel_overwrites},
                              {"two_writes", two_writes},
                              {"overlapping_slices", overlapping_slices},
                              {"early_free", early_free},
                              {"pool_reuse", pool_reuse},
                              {"refill", refill},
                              {"refill_before_wait", refill_before_wait},
                              {"last_refill", last_refill},
                              {"managed", managed},
                              {"graph_branches", graph_branches}});
}
