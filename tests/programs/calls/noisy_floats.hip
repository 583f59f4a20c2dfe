// Arrays of each width, at odd lengths and places. With an argument, each is wrong in its own way.
#include <hip/hip_bfloat16.h>
#include <hip/hip_fp16.h>

#include "../program.h"

template <class T>
__global__ void scale(T *out, const float *in, int count, float noise) {
  for (int i = threadIdx.x; i < count; i += blockDim.x)
    out[i] = T((in[i] - 1) * (1 + noise * (in[count - 1 - i] - 1)));
}

template <class T>
void run(float noise) {
  for (int count : {50, 1001, 70'003}) {
    T *out = fresh<T>(count + count % 3);
    HIP(hipMemset(out, 0, (count + count % 3) * sizeof(T)));
    scale<<<1, 64>>>(out + count % 3, upload(samples(count, count)), count, noise);
  }
}

int main(int count, char **) {
  bool bad = count > 1;
  run<double>(bad * 1e-6f);
  run<float>(bad * 1e-6f);
  run<__half>(bad * 0.02f);
  run<hip_bfloat16>(bad * 0.3f);
  HIP(hipDeviceSynchronize());
}
