// Included by the programs of this folder. Usage of each: PROGRAM SCENARIO... [bad]
#pragma once

#include <cstdint>

#include "../program.h"

constexpr int kCount = 64;
constexpr size_t kBytes = kCount * sizeof(int);

// A write is measured from values, so each `base` must differ from the one that it overwrites.
__global__ void produce(int *out, int base) { out[threadIdx.x] = base + threadIdx.x; }
__global__ void consume(int *out, const int *in) { out[threadIdx.x] += in[threadIdx.x] + 1; }

inline bool bad;
inline hipStream_t first, second;  // Non-blocking.
inline int *data, *result;         // kCount zeros each, new for every scenario.

inline hipEvent_t new_event() {
  hipEvent_t event;
  HIP(hipEventCreate(&event));
  return event;
}

inline hipEvent_t recorded(hipStream_t stream) {
  hipEvent_t event = new_event();
  HIP(hipEventRecord(event, stream));
  return event;
}

inline void order(hipStream_t earlier, hipStream_t later) {
  HIP(hipStreamWaitEvent(later, recorded(earlier), 0));
}

inline void fill(int *host, int value) { std::fill_n(host, kCount, value); }

inline int *pinned(size_t count = kCount) {
  int *host;
  HIP(hipHostMalloc(&host, count * sizeof *host));
  std::fill_n(host, count, 1);
  return host;
}

inline void upload_async(int *device, const int *host, hipStream_t stream) {
  HIP(hipMemcpyAsync(device, host, kBytes, hipMemcpyHostToDevice, stream));
}

// The pool keeps what is freed, so that it is reused and a late reader does not fault.
inline int *from_pool(hipStream_t stream) {
  hipMemPool_t pool;
  uint64_t everything = ~0ull;
  int *block;
  HIP(hipDeviceGetDefaultMemPool(&pool, 0));
  HIP(hipMemPoolSetAttribute(pool, hipMemPoolAttrReleaseThreshold, &everything));
  HIP(hipMallocAsync((void **)&block, kBytes, stream));
  return block;
}

// Scenarios share no memory, and each starts on an idle device, so one recording can hold many.
inline int run_scenarios(char **argv, const std::map<std::string, void (*)()> &scenarios) {
  bad = given(argv, "bad");
  first = new_stream(), second = new_stream();
  for (; argv[1] && strcmp(argv[1], "bad"); ++argv) {
    data = zeros<int>(kCount), result = zeros<int>(kCount);
    run_scenario(argv, scenarios);
    HIP(hipDeviceSynchronize());
  }
  return 0;
}
