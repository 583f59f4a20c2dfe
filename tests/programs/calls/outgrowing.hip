// Twelve rounds that each write 1 MiB of fresh floats, so that --max-size is reached midway.
// A word such as "bad9" makes that round misbehave:
//   bad: one kernel's output is 10% off.   nan: it holds a NaN.   crash: it faults.
//   table: a kernel builds the table of pointers anew.   behind: the memory behind the table is spoilt.
//   race: two streams write one array.
// "lent" lends pinned memory to a copy that nothing waits for until the end.
// "gated" ends with a kernel that runs until the host, after the launch, lets it go.
#include "../program.h"

constexpr int kCount = 1 << 18, kThreads = 256, kSome = 64, kRounds = 12;

// Few threads, since each costs cpu-hsa a switch.
__global__ void advance(float *out, const float *in, float gain) {
  for (int i = threadIdx.x; i < kCount; i += kThreads)
    out[i] = gain * (0.6f * in[i] + 0.4f * in[(i * 7 + 1) % kCount]);
}

__global__ void divide(float *data, float by) { data[threadIdx.x] = data[threadIdx.x] * by / by; }
__global__ void point_at(float **table, float *row) { *table = row; }
__global__ void scale_row(float *const *table, float by) { (*table)[threadIdx.x] *= by; }
__global__ void fill(float *data, float value) { data[threadIdx.x] = value; }
__global__ void await(const volatile int *gate) {
  while (!*gate) {
  }
}

int main(int, char **argv) {
  float *in = upload(samples(kCount)), *out = zeros<float>(kCount), *some = upload(samples(kSome));
  float *rows[] = {upload(samples(kSome, 1)), upload(samples(kSome, 2))}, **table = zeros<float *>(1),
        *pinned;
  hipStream_t streams[] = {new_stream(), new_stream()};
  HIP(hipHostMalloc(&pinned, kCount / 4));
  memset(pinned, 1, kCount / 4);
  if (given(argv, "lent"))
    HIP(hipMemcpyAsync(fresh<char>(kCount / 4), pinned, kCount / 4, hipMemcpyHostToDevice, streams[0]));
  point_at<<<1, 1>>>(table, rows[0]);
  for (int round = 1; round <= kRounds; round++) {
    auto now = [&](std::string word) { return given(argv, (word + std::to_string(round)).c_str()); };
    advance<<<1, kThreads>>>(out, in, now("bad") ? 1.1f : 1.f);
    divide<<<1, kSome>>>(now("crash") ? nullptr : out, now("nan") ? 0.f : 2.f);
    if (now("table")) point_at<<<1, 1>>>(table, rows[1]);
    scale_row<<<1, kSome>>>(table, now("behind") ? 3.f : 2.f);
    if (now("race")) {
      for (int each = 0; each < 2; each++) fill<<<1, kSome, 0, streams[each]>>>(some, round + each);
      HIP(hipDeviceSynchronize());
    }
    std::swap(in, out);
  }
  if (given(argv, "gated")) {
    *(volatile int *)pinned = 0;
    await<<<1, 1>>>((int *)pinned);
    *(volatile int *)pinned = 1;
  }
  HIP(hipDeviceSynchronize());
  print_sum("sum", in, kCount);
}
