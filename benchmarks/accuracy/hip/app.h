// What the applications share: their options, their data, and HIP calls in which a fault can be planted.
// Usage: APPLICATION SEED [block] [fusion] [algorithm] ...; each word after the seed is a harmless change.
#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "planting.h"

#define HIP(call)                                                   \
  do {                                                              \
    if (hipError_t error = (call)) {                                \
      fprintf(stderr, "%s: %s\n", #call, hipGetErrorString(error)); \
      exit(70);                                                     \
    }                                                               \
  } while (0)

inline std::vector<std::string> changes;
inline uint64_t random_state;

inline void start(int argc, char **argv) {
  alarm(120);  // A fault may keep a loop from ending.
  planting::map_state(getenv("PLAN"));
  random_state = argc > 1 ? atoi(argv[1]) : 0;
  changes.assign(argv + std::min(argc, 2), argv + argc);
}

inline bool changed(const char *word) { return std::count(changes.begin(), changes.end(), word); }
inline int block_size() { return changed("block") ? 64 : 128; }

inline double uniform(double low = 0, double high = 1) {
  random_state = random_state * 6364136223846793005u + 1442695040888963407u;
  return low + (high - low) * (random_state >> 11) * 0x1p-53;
}

template <class T>
std::vector<T> random_values(size_t count, double low, double high) {
  std::vector<T> values(count);
  for (T &value : values) value = T(planting::Wide<T>(uniform(low, high)));
  return values;
}

__device__ inline int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

// Every thread gets the sum. Its order depends on the size of the block and of the wave.
template <class T>
__device__ T block_sum(T value) {
  __shared__ T of_wave[8];
  for (int step = warpSize / 2; step; step /= 2) value += __shfl_down(value, step);
  __syncthreads();
  if (threadIdx.x % warpSize == 0) of_wave[threadIdx.x / warpSize] = value;
  __syncthreads();
  T sum = 0;
  for (int wave = 0; wave * warpSize < blockDim.x; ++wave) sum += of_wave[wave];
  return sum;
}

struct Grid {
  dim3 blocks, threads;
  hipStream_t stream = nullptr;
};

inline Grid cover(int count, hipStream_t stream = nullptr) {
  return {dim3((count + block_size() - 1) / block_size()), dim3(block_size()), stream};
}

inline Grid cover_2d(int width, int height, hipStream_t stream = nullptr) {
  int rows = block_size() / 16;
  return {dim3((width + 15) / 16, (height + rows - 1) / rows), dim3(16, rows), stream};
}

inline Grid blocks(int count) { return {dim3(count), dim3(block_size())}; }

inline bool capturing;  // The application sets this while it builds a graph.

template <class... Parameters, class... Arguments>
void launch(const char *name, void (*kernel)(Parameters...), Grid grid, Arguments... arguments) {
  planting::Call call = planting::next_call(name);
  planting::Op &op = planting::state().ops[call.op];
  op.in_graph |= capturing;
  planting::keep_order(call, grid.stream);
  if (call.fires(planting::kLost)) return;
  bool first_float = true;
  auto spoil = [&](auto &argument) {
    if constexpr (std::is_floating_point_v<std::remove_reference_t<decltype(argument)>>) {
      if (first_float && call.fires(planting::kScalar)) argument *= planting::state().plan.amount;
      op.has_float_argument = true, first_float = false;
    }
  };
  (spoil(arguments), ...);
  kernel<<<grid.blocks, grid.threads, 0, grid.stream>>>(arguments...);
  HIP(hipGetLastError());
}
#define LAUNCH(kernel, ...) launch(#kernel, kernel, __VA_ARGS__)

template <class T>
T *allocate(size_t count) {
  T *device;
  HIP(hipMalloc(&device, count * sizeof(T)));
  return device;
}

template <class T>
T *allocate_pinned(size_t count) {
  T *host;
  HIP(hipHostMalloc(&host, count * sizeof(T)));
  return host;
}

// Structs are spoilt and journalled as floats.
template <class T>
using Word = std::conditional_t<std::is_class_v<T> && sizeof(T) != 2, float, T>;

// Call this before each `api` that uploads. It may spoil the data, and gives the number of bytes to copy.
template <class T>
size_t outgoing(const char *api, T *host, size_t count) {
  using W = Word<T>;
  using Wide = planting::Wide<W>;
  planting::Call call = planting::next_call(api);
  planting::state().ops[call.op].stores = 0;
  W *words = reinterpret_cast<W *>(host);
  size_t kept = 0;
  for (size_t i = 0; i < count * sizeof(T) / sizeof(W); ++i) {
    double value = Wide(words[i]);
    bool copied = call.spoil(value);
    words[i] = W(Wide(value));
    kept += copied;
    call.note(planting::kUpload, 0, &words[i], planting::ulp_of<W>(), 0, copied ? Wide(words[i]) : 0);
  }
  return kept * sizeof(W);
}

template <class T>
void upload(T *device, std::vector<T> host) {
  size_t bytes = outgoing("hipMemcpy", host.data(), host.size());
  HIP(hipMemcpy(device, host.data(), bytes, hipMemcpyHostToDevice));
}

template <class T>
T *to_device(const std::vector<T> &host) {
  T *device = allocate<T>(host.size());
  upload(device, host);
  return device;
}

template <class T>
void upload_async(T *device, T *pinned, size_t count, hipStream_t stream) {
  size_t bytes = outgoing("hipMemcpyAsync", pinned, count);
  HIP(hipMemcpyAsync(device, pinned, bytes, hipMemcpyHostToDevice, stream));
}

template <class T>
std::vector<T> download(const T *device, size_t count) {
  using W = Word<T>;
  planting::Call call = planting::next_call("hipMemcpy");
  std::vector<T> host(count);
  HIP(hipMemcpy(host.data(), device, count * sizeof(T), hipMemcpyDeviceToHost));
  const W *words = reinterpret_cast<const W *>(host.data());
  for (size_t i = 0; i < count * sizeof(T) / sizeof(W); ++i)
    call.note(planting::kDownload, 0, &words[i], planting::ulp_of<W>(), 0, planting::Wide<W>(words[i]));
  return host;
}

template <class T>
void download_async(T *pinned, const T *device, size_t count, hipStream_t stream) {
  planting::next_call("hipMemcpyAsync");
  HIP(hipMemcpyAsync(pinned, device, count * sizeof(T), hipMemcpyDeviceToHost, stream));
}

template <class T>
void clear(T *device, size_t count, int line = __builtin_LINE()) {
  planting::Call call = planting::next_call("hipMemset");
  if (planting::state().plan.journal) {
    std::vector<T> old(count);
    HIP(hipMemcpy(old.data(), device, count * sizeof(T), hipMemcpyDeviceToHost));
    for (size_t i = 0; i < count; ++i)
      call.note(planting::kMemset, line, device + i, planting::ulp_of<T>(), planting::Wide<T>(old[i]), 0);
  }
  if (!call.fires(planting::kLost)) HIP(hipMemset(device, 0, count * sizeof(T)));
}

template <class T>
void print_sum(const char *label, const T *device, size_t count) {
  double sum = 0;
  for (T value : download(device, count)) sum += planting::Wide<T>(value);
  printf("%s %.12g\n", label, sum);
}
