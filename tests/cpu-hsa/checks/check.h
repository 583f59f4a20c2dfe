// Shared by the checks. A check passes by exiting with status 0.
#pragma once

#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <vector>

#define EXPECT(...)                                                               \
  do {                                                                            \
    if (!(__VA_ARGS__)) {                                                         \
      fprintf(stderr, "%s:%d: not true: %s\n", __FILE__, __LINE__, #__VA_ARGS__); \
      exit(1);                                                                    \
    }                                                                             \
  } while (0)

#define HIP(...)                                                                                    \
  do {                                                                                              \
    if (hipError_t error = (__VA_ARGS__)) {                                                         \
      fprintf(stderr, "%s:%d: %s: %s\n", __FILE__, __LINE__, #__VA_ARGS__, hipGetErrorName(error)); \
      exit(1);                                                                                      \
    }                                                                                               \
  } while (0)

template <class T>
T *upload(const std::vector<T> &host) {
  T *device;
  HIP(hipMalloc(&device, host.size() * sizeof(T)));
  HIP(hipMemcpy(device, host.data(), host.size() * sizeof(T), hipMemcpyHostToDevice));
  return device;
}

template <class T>
std::vector<T> download(const T *device, size_t count) {
  std::vector<T> host(count);
  HIP(hipMemcpy(host.data(), device, count * sizeof(T), hipMemcpyDeviceToHost));
  return host;
}

template <class T>
T *zeros(size_t count) {
  return upload(std::vector<T>(count));
}

template <class T>
std::vector<T> sequence(size_t count, T first = 0) {
  std::vector<T> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

__device__ inline unsigned global_id() { return blockIdx.x * blockDim.x + threadIdx.x; }

// Adds to every element; launch one thread for each.
template <class T>
__global__ void add(T *values, T amount) {
  values[global_id()] += amount;
}
