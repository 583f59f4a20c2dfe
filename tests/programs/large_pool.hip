// Programs that divide up one block which is large enough to count as a pool. Usage: large_pool SCENARIO
// WORD...
#include <unistd.h>

#include <csignal>

#include "mapping.h"

namespace {

constexpr size_t kMiB = (1 << 20) / sizeof(float), kPool = 128 * kMiB, kCount = 1000;
char **words;

// In a struct, so that nothing suggests how far a kernel goes.
struct Span {
  size_t first, count, unused = 0;
};

__global__ void scale(const float *in, float *out, float factor, Span span) {
  for (size_t i = global_id(); i < span.count; i += gridDim.x * blockDim.x)
    out[i] = in[span.first + i] * factor + 0.25f;
}

__global__ void fill(float *out, float value, Span span) {
  for (size_t i = global_id(); i < span.count; i += gridDim.x * blockDim.x)
    out[span.first + i] = value + i % 7;
}

__global__ void mark(float *out, Span span) {
  out[threadIdx.x] = 5;
  if (span.first) out[span.first + threadIdx.x] = 6;
}

__global__ void scale_and_mark(float *out, const float *in, Span span) {
  out[threadIdx.x] = 2 * in[threadIdx.x];
  if (span.first && threadIdx.x == 63) out[span.first] = 6;
}

__global__ void scale_bytes(void *values, float factor) { ((float *)values)[global_id()] *= factor; }

__global__ void set_last(float *array, size_t count) { array[count - 1] = 1; }

__global__ void draw(float *out, unsigned seed, float factor) {
  out[global_id()] = (seed + global_id()) % 97 * factor;
}

__global__ void ramp(float *out, unsigned count, float last) {
  for (size_t i = global_id(); i < count; i += gridDim.x * blockDim.x) out[i] = i + 1 < count ? i % 7 : last;
}

// These two skip every other word.
__global__ void relabel(const int *in, int *out, int shift) {
  out[2 * global_id()] = in[2 * global_id()] % 5 + shift;
}

__global__ void count_labels(const int *in, float *count) {
  float sum = 0;
  for (int i = 0; i < 256; ++i) sum += in[2 * i];
  *count = sum;
}

struct Row {
  void *values;
};

__global__ void scale_rows(Row *rows, float factor) {
  ((float *)rows[blockIdx.x].values)[threadIdx.x] *= factor;
}

float *new_pool() {
  if (!given(words, "virtual")) return fresh<float>(kPool);
  float *pool;
  HIP(hipMemAddressReserve((void **)&pool, 2 * kPool * sizeof(float), 0, nullptr, 0));
  map_more(pool, kPool * sizeof(float));
  return pool;
}

float *with_samples(float *place) {
  HIP(hipMemcpy(place, samples(kCount).data(), kCount * sizeof(float), hipMemcpyHostToDevice));
  return place;
}

// Two passes through four layers. The second reuses the memory with other bounds. Launch 7 has the fault.
void layers() {
  float *pool = new_pool(), *in = with_samples(pool);
  size_t gap = given(words, "apart") ? 3 * kMiB + 64 : given(words, "unaligned") ? 1 : 0;
  for (size_t pass = 0, launch = 1; pass < 2; ++pass) {
    size_t count = pass ? 700 : kCount;
    float *from = in, *next = in + kCount + gap;
    if (pass && given(words, "virtual")) map_more(pool + kPool, 2 << 20), next = pool + kPool;
    for (int layer = 0; layer < 4;
         ++layer, ++launch, from = next, next += count + gap * !given(words, "virtual")) {
      float factor = launch == 7 && given(words, "bad") ? 1.5f : 0.9f;
      if (given(words, "noisy")) factor += 1e-7f;
      scale<<<4, 64>>>(from, next, factor, {0, count});
    }
    print_sum("layers", from, count);
  }
}

// Launch 4 of 6 also writes far from its pointer, where launch 1 wrote. A last launch may read that.
void stray() {
  float *pool = new_pool();
  size_t far = given(words, "below") ? 0 : 50 * kMiB, own = given(words, "below") ? 50 * kMiB : 0;
  fill<<<4, 64>>>(pool + far, 1, {0, kCount});
  for (size_t launch = 2; launch <= 6; ++launch) {
    float *out = pool + own + launch * kCount;
    bool strays = launch == 4 && (given(words, "bad") || given(words, "always"));
    mark<<<1, 64>>>(out, {strays ? size_t(pool + far - out) : 0, 0});
  }
  if (given(words, "read")) scale<<<4, 64>>>(pool + far, pool + 100 * kMiB, 2, {0, kCount});
  if (given(words, "read")) print_sum("stray", pool + 100 * kMiB, kCount);
  HIP(hipDeviceSynchronize());
  if (given(words, "free")) HIP(hipFree(pool));
  if (given(words, "reset")) HIP(hipDeviceReset());
  if (given(words, "abrupt")) _exit(0);
  if (given(words, "killed")) raise(SIGKILL);
}

// Launch 2 has the fault. Launch 3 is given the pointer of launch 1, and reads from there what launch 2
// wrote.
void reads_past() {
  float *pool = new_pool();
  fill<<<4, 64>>>(pool, 1, {0, kCount});
  fill<<<4, 64>>>(pool + 50 * kMiB, given(words, "bad") ? 3 : 2, {0, kCount});
  scale<<<4, 64>>>(pool, pool + kCount, 2, {50 * kMiB, kCount});
  print_sum("reads_past", pool + kCount, kCount);
}

// The first launch of a kernel writes far more than its grid suggests.
void long_write() {
  float *pool = new_pool() + kMiB;
  fill<<<4, 64>>>(pool, given(words, "bad") ? 3 : 2, {0, 6 * kMiB});
  scale<<<4, 64>>>(pool, pool + 8 * kMiB, 2, {6 * kMiB - kCount, kCount});
  print_sum("long_write", pool + 8 * kMiB, kCount);
}

// The integer of launch 2 is a seed, and that of launch 3 a length. The fault is in launch 2, or at the far
// end of launch 3. With "first", launch 1 gets the seed too.
void seeded() {
  float *pool = new_pool() + given(words, "unaligned");
  constexpr unsigned kSeed = 123456789, kLength = 6 * kMiB;
  draw<<<4, 64>>>(pool + kCount, given(words, "first") ? kSeed : 1, 1);
  draw<<<4, 64>>>(pool + 2 * kCount, kSeed, given(words, "bad") ? 2 : 1);
  ramp<<<4, 64>>>(pool + 3 * kCount, kLength, given(words, "far") ? 9 : 8);
  print_sum("drawn", pool + 2 * kCount, 256);
  print_sum("ramp", pool + 2 * kCount + kLength, kCount);
}

// Launches 1 to 4 leave gaps in their outputs. The third has the fault.
void labels() {
  int *in = (int *)with_samples(new_pool());
  for (int launch = 1; launch <= 4; ++launch, in += kCount)
    relabel<<<4, 64>>>(in, in + kCount, launch == 3 && given(words, "bad"));
  count_labels<<<1, 1>>>(in, (float *)in + kCount);
  print_sum("labels", (float *)in + kCount, 1);
}

// Two streams write neighbours, or with the fault one array.
void streams() {
  float *pool = new_pool();
  hipStream_t first = new_stream(), second = new_stream();
  HIP(hipMemsetAsync(pool + 1024, 0, 1024 * sizeof(float), first));
  add<<<4, 256, 0, second>>>(pool + (given(words, "bad") ? 1024 : 2048), 2.f);
  add<<<4, 256, 0, first>>>(pool + 1024, 2.f);
  HIP(hipDeviceSynchronize());
}

void untyped() {
  float *pool = new_pool(), factor = given(words, "bad") ? 1.5f : given(words, "noisy") ? 0.9000001f : 0.9f;
  scale_bytes<<<4, 250>>>(with_samples(pool + kCount), factor);
  HIP(hipDeviceSynchronize());
}

// Launch 2 of 4 also writes a little way past its array, or into the input that all of them share.
void overrun() {
  float *pool = new_pool(), *in = with_samples(pool + 16 * kCount);
  for (size_t launch = 1; launch <= 4; ++launch) {
    float *out = pool + launch * 2 * kCount;
    size_t far = given(words, "past") ? kMiB / 2 : given(words, "input") ? in - out : 0;
    scale_and_mark<<<1, 64>>>(out, in, {launch == 2 ? far : 0, 0});
  }
  print_sum("overrun", pool + 8 * kCount, 64);
}

// Each of two streams updates a box of its own, with the other's as its input.
void boxes() {
  float *pool = new_pool(), *old[] = {with_samples(pool), with_samples(pool + kCount)};
  hipStream_t streams[] = {new_stream(), new_stream()};
  for (int box = 0; box < 2; ++box) {
    float factor = box && given(words, "bad") ? 3 : 2;
    scale<<<4, 64, 0, streams[box]>>>(old[1 - box], pool + (2 + box) * kCount, factor, {0, kCount});
  }
  HIP(hipDeviceSynchronize());
  print_sum("boxes", pool + 2 * kCount, 2 * kCount);
}

// The upload is longer than what the host wrote.
void padded_upload() {
  float *pool = new_pool(), *pinned;
  HIP(hipHostMalloc(&pinned, 2 * kCount * sizeof(float)));
  memcpy(pinned, samples(kCount).data(), kCount * sizeof(float));
  HIP(hipMemcpy(pool, pinned, 2 * kCount * sizeof(float), hipMemcpyHostToDevice));
  scale<<<4, 64>>>(pool, pool + 2 * kCount, given(words, "bad") ? 3 : 2, {0, kCount});
  print_sum("padded_upload", pool + 2 * kCount, kCount);
}

// Its first launch is told of a length that spans the block. Eight small ones follow.
void whole() {
  float *array = new_pool();
  set_last<<<1, 1>>>(array, kPool);
  for (int i = 1; i <= 8; ++i) set_last<<<1, 1>>>(array + kPool - 8 * i, 1);
  HIP(hipDeviceSynchronize());
}

void graph() {
  float *pool = new_pool();
  hipStream_t stream = new_stream();
  hipGraph_t graph;
  hipGraphExec_t executable;
  HIP(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  fill<<<4, 64, 0, stream>>>(pool + kCount, 1, {0, kCount});
  HIP(hipStreamEndCapture(stream, &graph));
  HIP(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  for (int i = 0; i < 2; ++i) HIP(hipGraphLaunch(executable, stream));
  HIP(hipDeviceSynchronize());
}

// A table of pointers shares a small block with its rows, and nothing is copied back.
void table() {
  float *block = zeros<float>(4 * kCount), *first = with_samples(block + kCount);
  Row rows[] = {{first}, {with_samples(first + kCount)}};
  HIP(hipMemcpy(block, rows, sizeof rows, hipMemcpyHostToDevice));
  scale_rows<<<2, 64>>>((Row *)block, given(words, "bad") ? 3 : 2);
  HIP(hipDeviceSynchronize());
}

}  // namespace

int main(int, char **argv) {
  words = argv;
  return run_scenario(argv, {{"layers", layers},
                             {"stray", stray},
                             {"reads_past", reads_past},
                             {"long_write", long_write},
                             {"seeded", seeded},
                             {"labels", labels},
                             {"streams", streams},
                             {"untyped", untyped},
                             {"overrun", overrun},
                             {"boxes", boxes},
                             {"padded_upload", padded_upload},
                             {"whole", whole},
                             {"graph", graph},
                             {"table", table}});
}
