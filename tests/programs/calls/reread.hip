// A kernel reads an array again and again, while a kernel and a copy each change a part of it.
#include "../program.h"

constexpr int kCount = 100'000;

__global__ void read_it(const float *in, float *out) { *out = in[0]; }
__global__ void write_it(float *out) { *out = 2; }

int main() {
  float *data = upload(std::vector<float>(kCount, 1)), *out = fresh<float>(1), three = 3;
  read_it<<<1, 1>>>(data, out);
  read_it<<<1, 1>>>(data, out);
  write_it<<<1, 1>>>(data + 5);
  read_it<<<1, 1>>>(data, out);
  read_it<<<1, 1>>>(data, out);
  HIP(hipMemcpy(data + 9, &three, sizeof three, hipMemcpyHostToDevice));
  read_it<<<1, 1>>>(data, out);
  HIP(hipDeviceSynchronize());
}
