// Filters chunks of a signal on three streams, through pinned staging buffers and slices of one allocation.
#include "app.h"

constexpr int kStreams = 3, kChunks = 12, kChunk = 384, kTaps = 15, kInput = kChunk + kTaps - 1;

__constant__ float taps[kTaps];

__global__ void decode(const short *samples, float *signal, float gain) {
  Output put;
  if (int i = thread_index(); i < kInput) put(signal[i], gain * samples[i] + 0.003f);
}

__device__ float convolved(const float *signal) {
  float sum = 0;
  for (int k = 0; k < kTaps; ++k) sum += taps[k] * signal[k];
  return sum;
}

__global__ void filter(const float *signal, float *out) {
  Output put;
  put(out[thread_index()], convolved(signal + thread_index()));
}

__global__ void filter_folded(const float *signal, float *out) {
  Output put;
  const float *window = signal + thread_index();
  float sum = taps[kTaps / 2] * window[kTaps / 2];
  for (int k = 0; k < kTaps / 2; ++k) sum += taps[k] * (window[k] + window[kTaps - 1 - k]);
  put(out[thread_index()], sum);
}

__global__ void limit(float *out, float knee) {
  Output put;
  float value = out[thread_index()];
  put(out[thread_index()], value / sqrtf(1 + knee * value * value));
}

__global__ void power(const float *out, float *result) {
  Output put;
  float sum = 0;
  for (int i = threadIdx.x; i < kChunk; i += blockDim.x) sum += out[i] * out[i];
  sum = block_sum(sum);
  if (threadIdx.x == 0) put(*result, sum / kChunk);
}

int main(int argc, char **argv) {
  start(argc, argv);
  auto host_taps = random_values<float>(kTaps, -0.1, 0.4);
  std::copy_n(host_taps.begin(), kTaps / 2, host_taps.rbegin());
  size_t bytes = outgoing("hipMemcpyToSymbol", host_taps.data(), kTaps);
  HIP(hipMemcpyToSymbol(HIP_SYMBOL(taps), host_taps.data(), bytes));
  short *staged = allocate_pinned<short>(kStreams * kInput), *samples = allocate<short>(kStreams * kInput);
  float *signal = allocate<float>(kStreams * kInput), *out = allocate<float>(kStreams * kChunk);
  float *played = allocate_pinned<float>(kChunks * kChunk), *powers = allocate<float>(kChunks);
  hipStream_t streams[kStreams];
  hipEvent_t uploaded[kStreams];
  for (int slot = 0; slot < kStreams; ++slot) {
    HIP(hipStreamCreateWithFlags(&streams[slot], hipStreamNonBlocking));
    HIP(hipEventCreate(&uploaded[slot]));
  }
  for (int chunk = 0; chunk < kChunks; ++chunk) {
    int slot = chunk % kStreams;
    hipStream_t stream = streams[changed("serial") ? 0 : slot];
    short *my_staged = staged + slot * kInput, *my_samples = samples + slot * kInput;
    float *my_signal = signal + slot * kInput, *my_out = out + slot * kChunk;
    if (chunk >= kStreams) HIP(hipEventSynchronize(uploaded[slot]));
    std::copy_n(random_values<short>(kInput, -20000, 20000).begin(), kInput, my_staged);
    upload_async(my_samples, my_staged, kInput, stream);
    HIP(hipEventRecord(uploaded[slot], stream));
    LAUNCH(decode, cover(kInput, stream), my_samples, my_signal, 1.1f / 32768);
    if (changed("algorithm"))
      LAUNCH(filter_folded, cover(kChunk, stream), my_signal, my_out);
    else
      LAUNCH(filter, cover(kChunk, stream), my_signal, my_out);
    LAUNCH(limit, cover(kChunk, stream), my_out, 2.5f);
    LAUNCH(power, cover(1, stream), my_out, powers + chunk);
    download_async(played + chunk * kChunk, my_out, kChunk, stream);
  }
  HIP(hipDeviceSynchronize());
  printf("last %.9g\n", played[kChunks * kChunk - 1]);
  print_sum("power", powers, kChunks);
}
