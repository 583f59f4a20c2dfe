// What `hiptrace check` finds in a single run, one scenario each.
#include "program.h"

__global__ void store(int *out) { *out = 1; }

__global__ void twice(float *out, const float *in) { out[threadIdx.x] = 2 * in[threadIdx.x]; }

__global__ void centre(float *out, const float *in) { out[threadIdx.x] = in[threadIdx.x] - in[0]; }

__global__ void meddle(float *out, const float *in) {
  out[threadIdx.x] = in[threadIdx.x];
  if (threadIdx.x == 5) const_cast<float *>(in)[5] = 0;
}

__global__ void accumulate(float *total, const float *in) { total[threadIdx.x] += in[threadIdx.x]; }

__global__ void logarithm(float *out, const float *in, int count) {
  if (int(threadIdx.x) < count) out[threadIdx.x] = logf(in[threadIdx.x]);
}

__global__ void rectify(float *out, const float *in) { out[threadIdx.x] = fmaxf(in[threadIdx.x], 0); }

__global__ void count_every_other(float *counts, int first, int slips) {
  counts[2 * threadIdx.x + first - (int(threadIdx.x) == slips)] += 1;
}

// Writes where `address` points, with its bits flipped so that no argument leads there.
__global__ void scribble(uintptr_t address) {
  if (address) *reinterpret_cast<float *>(~address) = 7;
}

void stray() {
  float *weights = upload(samples(64)), *out = zeros<float>(64);
  for (int step = 0; step < 4; step++) {
    scribble<<<1, 1>>>(step == 2 ? ~uintptr_t(weights + 5) : 0);
    twice<<<1, 64>>>(out, weights);
    print_sum("out", out, 64);
  }
}

void encoded_pointer() {
  float *out = zeros<float>(64);
  scribble<<<1, 1>>>(~uintptr_t(out));
  print_sum("out", out, 64);
}

void failed_call() {
  store<<<1, 1>>>(fresh<int>(1));
  void *memory;
  EXPECT(hipMalloc(&memory, size_t(1) << 50) != hipSuccess);
}

void const_write() { meddle<<<1, 64>>>(fresh<float>(64), upload(samples(64))); }

void crash() {
  store<<<1, 1>>>(fresh<int>(1));
  store<<<1, 1>>>(nullptr);
  HIP(hipDeviceSynchronize());
}

void reads_fresh() { twice<<<1, 64>>>(zeros<float>(64), fresh<float>(64)); }

void stops_short() {
  float *out = fresh<float>(64);
  twice<<<1, 60>>>(out, upload(samples(64)));
  print_sum("out", out, 64);
}

void never_cleared() {
  float *total = fresh<float>(64), *out = fresh<float>(64);
  accumulate<<<1, 64>>>(total, upload(samples(64)));
  twice<<<1, 64>>>(out, total);
  print_sum("out", out, 64);
}

void padded() {
  float *out = fresh<float>(64);
  logarithm<<<1, 64>>>(out, upload(samples(60)), 60);
  download(out, 64);
}

// Three arrays in one allocation: an input with a negative number, an output, and data with a gap in it.
void pool_with_nan() {
  std::vector<float> host = samples(192);
  host[5] = -1, host[150] = NAN;
  float *pool = upload(host);
  logarithm<<<1, 64>>>(pool + 64, pool, 64);
  print_sum("out", pool + 64, 64);
}

// The output's old garbage has more NaN than the launch makes, and the next launch removes that one.
void nan_over_garbage() {
  std::vector<float> host = samples(64), garbage(64, 3e38f);
  host[5] = -1;
  memset(garbage.data(), 0xff, 2 * sizeof(float));
  float *logs = upload(garbage), *out = zeros<float>(64);
  logarithm<<<1, 64>>>(logs, upload(host), 64);
  rectify<<<1, 64>>>(out, logs);
  print_sum("out", out, 64);
}

// Two streams count in the even and the odd elements, but in one late turn both take element 30.
void late_collision() {
  float *counts = zeros<float>(64);
  hipStream_t even = new_stream(), odd = new_stream();
  HIP(hipDeviceSynchronize());
  for (int turn = 0; turn < 24; turn++) {
    count_every_other<<<1, 32, 0, even>>>(counts, 0, -1);
    count_every_other<<<1, 32, 0, odd>>>(counts, 1, turn == 19 ? 15 : -1);
    HIP(hipDeviceSynchronize());
  }
}

void overflows() {
  float *big = upload(std::vector<float>(64, 3e38f)), *doubled = zeros<float>(64), *out = zeros<float>(64);
  twice<<<1, 60>>>(doubled, big);
  centre<<<1, 64>>>(out, doubled);
  print_sum("out", out, 64);
}

void healthy() {
  constexpr size_t kWidth = 100, kHeight = 7;
  char *rows;
  size_t pitch;
  std::vector<float> host = samples(kWidth * kHeight);
  HIP(hipMallocPitch((void **)&rows, &pitch, kWidth, kHeight));
  HIP(hipMemset2D(rows, pitch, 3, kWidth, kHeight));
  HIP(hipMemcpy2D(rows, pitch, host.data(), 2 * kWidth, kWidth, kHeight, hipMemcpyHostToDevice));
  HIP(hipMemcpy2D(host.data(), 3 * kWidth, rows, pitch, kWidth, kHeight, hipMemcpyDeviceToHost));
  float *in = fresh<float>(50000), *out = fresh<float>(50000);
  HIP(hipMemsetD16(in, 0x3f80, 100000));
  HIP(hipMemsetD32(in + 1, 0x40000000, 7));
  HIP(hipMemset(in + 9, 0, 12));
  twice<<<1, 64>>>(out, in);
  print_sum("out", out, 64);
}

int main(int, char **argv) {
  return run_scenario(argv, {{"failed_call", failed_call},
                             {"const_write", const_write},
                             {"stray", stray},
                             {"encoded_pointer", encoded_pointer},
                             {"crash", crash},
                             {"reads_fresh", reads_fresh},
                             {"stops_short", stops_short},
                             {"never_cleared", never_cleared},
                             {"padded", padded},
                             {"pool_with_nan", pool_with_nan},
                             {"nan_over_garbage", nan_over_garbage},
                             {"late_collision", late_collision},
                             {"overflows", overflows},
                             {"healthy", healthy}});
}
