// Correct programs whose streams use one allocation at the same time.
#include <sys/mman.h>

#include "common.h"

__global__ void produce_at(int *out, int offset, int base) { out[offset + threadIdx.x] = base + threadIdx.x; }

__global__ void consume_at(int *out, const int *in, int offset) {
  out[offset + threadIdx.x] += in[offset + threadIdx.x] + 1;
}

__global__ void count(int *bins) { atomicAdd(&bins[threadIdx.x % 8], 1); }

// Publishes its part, waits for its peer's flag, then reads the peer's part.
__global__ void exchange(int *sum, int *mine, const int *theirs, int *flags, int rank) {
  mine[threadIdx.x] = rank + 1;
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) {
    atomicExch(&flags[rank], 1);
    while (!atomicAdd(&flags[1 - rank], 0)) __builtin_amdgcn_s_sleep(1);
  }
  __syncthreads();
  sum[threadIdx.x] = mine[threadIdx.x] + theirs[threadIdx.x];
}

namespace {

constexpr int kSlices = 4;

hipStream_t stream_for(int slice) { return slice % 2 ? second : first; }

void slices_by_pointer() {
  int *in = zeros<int>(kSlices * kCount), *out = zeros<int>(kSlices * kCount);
  for (int slice = 0; slice < kSlices; ++slice) {
    produce<<<1, kCount, 0, stream_for(slice)>>>(in + slice * kCount, 1);
    consume<<<1, kCount, 0, stream_for(slice)>>>(out + slice * kCount, in + slice * kCount);
  }
}

void slices_by_offset() {
  int *in = zeros<int>(kSlices * kCount), *out = zeros<int>(kSlices * kCount);
  for (int slice = 0; slice < kSlices; ++slice) {
    produce_at<<<1, kCount, 0, stream_for(slice)>>>(in, slice * kCount, 1);
    consume_at<<<1, kCount, 0, stream_for(slice)>>>(out, in, slice * kCount);
  }
}

// The rows of the two halves interleave, on the device and on the host.
void columns() {
  constexpr int kSide = 8, kPitch = kSide * sizeof(int);
  int *source = pinned(), *landing = pinned();
  fill(source, 2);
  for (int half : {0, 1}) {
    int left = half * kSide / 2;
    HIP(hipMemcpy2DAsync(data + left, kPitch, source + left, kPitch, kPitch / 2, kSide, hipMemcpyHostToDevice,
                         stream_for(half)));
    HIP(hipMemcpy2DAsync(landing + left, kPitch, data + left, kPitch, kPitch / 2, kSide,
                         hipMemcpyDeviceToHost, stream_for(half)));
  }
}

void two_readers() {
  int *other = zeros<int>(kCount);
  consume<<<1, kCount, 0, first>>>(result, data);
  consume<<<1, kCount, 0, second>>>(other, data);
}

// One stream fills a buffer while the other reads the previous one.
void alternate(int *even, int *odd) {
  hipEvent_t consumed[] = {new_event(), new_event()};
  for (int step = 0; step < 5; ++step) {
    int *buffer = step % 2 ? odd : even;
    if (step >= 2) HIP(hipStreamWaitEvent(first, consumed[step % 2], 0));
    produce<<<1, kCount, 0, first>>>(buffer, step + 1);
    order(first, second);
    consume<<<1, kCount, 0, second>>>(result, buffer);
    HIP(hipEventRecord(consumed[step % 2], second));
  }
}

void two_buffers() { alternate(data, zeros<int>(kCount)); }

void two_halves() {
  int *whole = zeros<int>(2 * kCount);
  alternate(whole, whole + kCount);
}

// The host refills one buffer while the copy from the other is pending.
void stage(int *even, int *odd) {
  hipEvent_t copied[] = {new_event(), new_event()};
  for (int step = 0; step < 5; ++step) {
    int *buffer = step % 2 ? odd : even;
    if (step >= 2) HIP(hipEventSynchronize(copied[step % 2]));
    fill(buffer, step + 2);
    upload_async(data, buffer, first);
    HIP(hipEventRecord(copied[step % 2], first));
    consume<<<1, kCount, 0, first>>>(result, data);
  }
}

void staging_in_two_buffers() { stage(pinned(), pinned()); }

void staging_in_halves() {
  int *whole = pinned(2 * kCount);
  stage(whole, whole + kCount);
}

// The host learns of the copy's end through another stream, and may then do as it likes with its memory.
void protected_after_use() {
  void *host = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  HIP(hipHostRegister(host, 4096, 0));
  upload_async(data, static_cast<int *>(host), first);
  order(first, second);
  HIP(hipStreamSynchronize(second));
  EXPECT(mprotect(host, 4096, PROT_NONE) == 0);
}

void polls_finished_events() {
  std::vector<hipEvent_t> events = tabulate<hipEvent_t>(40, [](size_t) { return recorded(first); });
  HIP(hipDeviceSynchronize());
  for (int round = 0; round < 50; ++round)
    for (hipEvent_t event : events) HIP(hipEventQuery(event));
}

void atomics() {
  count<<<1, kCount, 0, first>>>(data);
  count<<<1, kCount, 0, second>>>(data);
}

void flags() {
  int *parts[] = {zeros<int>(kCount), zeros<int>(kCount)}, *sums[] = {data, result}, *ready = zeros<int>(2);
  for (int rank : {0, 1})
    exchange<<<1, kCount, 0, stream_for(rank)>>>(sums[rank], parts[rank], parts[1 - rank], ready, rank);
}

}  // namespace

int main(int, char **argv) {
  return run_scenarios(argv, {{"slices_by_pointer", slices_by_pointer},
                              {"slices_by_offset", slices_by_offset},
                              {"columns", columns},
                              {"two_readers", two_readers},
                              {"two_buffers", two_buffers},
                              {"two_halves", two_halves},
                              {"staging_in_two_buffers", staging_in_two_buffers},
                              {"staging_in_halves", staging_in_halves},
                              {"protected_after_use", protected_after_use},
                              {"polls_finished_events", polls_finished_events},
                              {"atomics", atomics},
                              {"flags", flags}});
}
