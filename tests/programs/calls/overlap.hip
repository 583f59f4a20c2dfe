// Four streams each upload, work on and download their own quarter of one buffer, five times over.
// With "bad", launch 15 makes a step too few. With "managed", they work in place and copy nothing.
#include "../program.h"

constexpr int kStreams = 4, kPart = 1 << 14;

__global__ void relax(float *values, int steps) {
  for (int step = 0; step < steps; ++step) values[global_id()] = values[global_id()] * 0.999f + 1;
}

int main(int, char **argv) {
  bool managed = given(argv, "managed");
  float *device = zeros<float>(kStreams * kPart), *host;
  size_t bytes = kPart * sizeof(float);
  HIP(managed ? hipMallocManaged(&host, kStreams * bytes)
              : hipHostMalloc((void **)&host, kStreams * bytes, 0));
  std::iota(host, host + kStreams * kPart, 0);
  hipStream_t streams[kStreams];
  for (hipStream_t &stream : streams) stream = new_stream();
  for (int round = 0; round < 5; ++round) {
    HIP(hipDeviceSynchronize());
    for (int i = 0; i < kStreams; ++i) {
      float *part = (managed ? host : device) + i * kPart;
      if (!managed) HIP(hipMemcpyAsync(part, host + i * kPart, bytes, hipMemcpyDefault, streams[i]));
      relax<<<kPart / 256, 256, 0, streams[i]>>>(part, 200 - (given(argv, "bad") && round == 3 && i == 2));
      if (!managed) HIP(hipMemcpyAsync(host + i * kPart, part, bytes, hipMemcpyDefault, streams[i]));
    }
  }
  HIP(hipDeviceSynchronize());
}
