// The result lives in mapped host memory, or with the argument `managed` in managed memory. The host
// reads it in place: nothing is ever copied back.
// Plant: B's `depth_map` is given a row too few, and marks the last one, from index 240, as invalid.
// Verdict: launch 2, `depth_map`, arg0, with the kind of memory.
#include "../program.h"

constexpr int kSide = 16, kCount = kSide * kSide;

__global__ void smooth(float *image) { image[global_id()] = 0.5f * image[global_id()] + 0.5f; }

__global__ void depth_map(float *depth, const float *image, int rows) {
  depth[global_id()] = global_id() / kSide < rows ? 10 / image[global_id()] : -1;
}

int main(int, char **argv) {
  float *image = upload(samples(kCount)), *result, *on_device;
  if (given(argv, "managed")) {
    HIP(hipMallocManaged(&result, kCount * sizeof(float)));
    on_device = result;
  } else {
    HIP(hipHostMalloc(&result, kCount * sizeof(float), hipHostMallocMapped));
    HIP(hipHostGetDevicePointer((void **)&on_device, result, 0));
  }
  smooth<<<1, kCount>>>(image);
  depth_map<<<1, kCount>>>(on_device, image, kSide - given(argv, "bad"));
  HIP(hipDeviceSynchronize());
  printf("depth %.9g\n", std::accumulate(result, result + kCount, 0.));
}
