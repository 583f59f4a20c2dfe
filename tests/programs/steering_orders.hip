// Memory that the agent finds hard to show or to write under `record --against`. `other` rounds otherwise.
#include <sys/mman.h>

#include "program.h"

constexpr int N = 1024, POINTERS = 96;
bool other;

__global__ void fill(float *out, float gain) { out[global_id()] = gain * sqrtf(global_id()); }
__global__ void twice(float *out, const float *in) { out[global_id()] = 2 * in[global_id()]; }

struct Arrays {
  const float *each[POINTERS];
};
__global__ void add_up(float *out, Arrays arrays, float gain) {
  out[global_id()] = gain * (arrays.each[0][global_id()] + sqrtf(global_id()));
}

float gain() { return other ? 1.0000002f : 1; }

// Each pointer reaches to the end of the pool, so the lists of the operands' chunks outgrow the mailbox.
void pool() {
  float *pool = fresh<float>(12 << 20), *out = zeros<float>(N);
  Arrays arrays;
  for (int i = 0; i < POINTERS; i++) arrays.each[i] = pool + i * N;
  HIP(hipMemset(pool, 0, N * sizeof(float)));
  add_up<<<4, N / 4>>>(out, arrays, gain());
  print_sum("out", out, N);
}

// If `fill` is not captured, its output is replaced only as `twice` takes it up. By then it is read-only.
void read_only() {
  size_t size = N * sizeof(float);
  void *host = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  float *in, *out = zeros<float>(N);
  HIP(hipHostRegister(host, size, hipHostRegisterDefault));
  HIP(hipHostGetDevicePointer((void **)&in, host, 0));
  fill<<<4, N / 4>>>(in, gain());
  HIP(hipDeviceSynchronize());
  EXPECT(!mprotect(host, size, PROT_READ));
  twice<<<4, N / 4>>>(out, in);
  print_sum("out", out, N);
}

__global__ void idle(const float *unused) {}

void unreadable() {
  size_t size = N * sizeof(float);
  void *host = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), *in;
  HIP(hipHostRegister(host, size, hipHostRegisterDefault));
  HIP(hipHostGetDevicePointer(&in, host, 0));
  EXPECT(!mprotect(host, size, PROT_NONE));
  idle<<<1, 1>>>(static_cast<float *>(in));
  HIP(hipDeviceSynchronize());
}

int main(int, char **argv) {
  other = given(argv, "other");
  return run_scenario(argv, {{"pool", pool}, {"read_only", read_only}, {"unreadable", unreadable}});
}
