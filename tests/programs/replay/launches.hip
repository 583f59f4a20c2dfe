// One launch of each kind that a replay must get right. Built with -DFAULTY, `scale` and `gather` are wrong.
#include "../program.h"

#ifndef FAULTY
#define FAULTY 0
#endif
constexpr int N = 256;

struct Job {
  float *out;
  const float *in;
  float gain;
};
struct __attribute__((packed)) Packed {
  char tag;
  float *data;
};
struct Node {
  Node *next;
  long value;
};

__constant__ float taps[4];
__device__ float *target;
__device__ int calls;
__managed__ int managed_total;
__device__ float weights[2] = {1, FAULTY ? 3 : 2};
static __device__ float hidden_gain;

__global__ void scale(Job job) { job.out[global_id()] = job.in[global_id()] * (job.gain + FAULTY); }
__global__ void unpack(Packed packed) { packed.data[global_id()] += packed.tag; }
__global__ void gather(float *out, float *const *rows) {
  out[global_id()] = rows[0][global_id()] + rows[1 + FAULTY][global_id()];
}
__global__ void link(Node *nodes) { nodes[threadIdx.x] = {nodes + (threadIdx.x + 1) % 8, threadIdx.x}; }
__global__ void walk(long *out, const Node *node) { *out = node->next->next->value; }
__global__ void count(long *out, const float *first, const float *last) { *out = last - first; }
__global__ void overlap(float *low, float *high, unsigned long *alignment) {
  low[3] = 7;
  high[1] = high[0] + 1;
  *alignment = (unsigned long)high % 256;
}
__global__ void filter(const float *in) {
  target[global_id()] = in[global_id()] * taps[global_id() % 4] * hidden_gain;
  if (!global_id()) calls += 1;
}
__global__ void tally() { managed_total += 5; }
__global__ void weigh(float *data) { data[global_id()] *= weights[global_id() % 2]; }
__global__ void reverse(float *data) {
  extern __shared__ float tile[];
  tile[threadIdx.x] = data[global_id()];
  __syncthreads();
  data[global_id()] = tile[blockDim.x - 1 - threadIdx.x];
}

__global__ void clear(float *data) { data[global_id()] = 0; }
__global__ void copy_some(float *out, const float *in, const float *unused, int count) {
  if (global_id() < count) out[global_id()] = in[global_id()];
}
__global__ void accumulate(float *sum, const float *in) { sum[global_id()] += in[global_id()]; }
__global__ void bump(float *level, int *count) {
  level[global_id()] += 0.5f;
  atomicAdd(count, 1);
}
__global__ void bump_untyped(void *count) { atomicAdd(static_cast<int *>(count), 1); }
__global__ void idle() {}
__global__ void overrun(float *out) { out[global_id() + 3] = 0; }
__global__ void look_back(float *out, const float *in) { out[global_id()] = in[int(global_id()) - 1]; }
__global__ void stamp(long *out) { *out = clock64(); }
__global__ void spin(int *flag, int limit) {
  while (FAULTY && limit && *(volatile int *)flag == 0) continue;
  flag[1] = 1;
}
__global__ void stray(float *out, long far) { out[FAULTY ? far : 0] = 1; }
__global__ void queue_up(int *order, int *length) { order[atomicAdd(length, 1)] = global_id(); }

float *data(unsigned seed = 0) { return upload(samples(N, seed)); }

void pointers() {
  float *in = data(), *out = zeros<float>(N), *other = data(1);
  scale<<<2, N / 2>>>({out, in, 2});
  unpack<<<1, N>>>({3, out});
  gather<<<1, N>>>(out, upload(std::vector<float *>{in, other, data(2)}));
  Node *nodes = zeros<Node>(8);
  long *result = zeros<long>(1);
  link<<<1, 8>>>(nodes);
  walk<<<1, 1>>>(result, nodes);
  count<<<1, 1>>>(result, in, in + N);
  overlap<<<1, 1>>>(other + 2, other + 5, zeros<unsigned long>(1));
}

void variables() {
  float *out = zeros<float>(N), values[] = {1, 2, 3, 4}, gain = 0.5;
  HIP(hipMemcpyToSymbol(HIP_SYMBOL(taps), values, sizeof values));
  HIP(hipMemcpyToSymbol(HIP_SYMBOL(target), &out, sizeof out));
  HIP(hipMemcpyToSymbol(HIP_SYMBOL(hidden_gain), &gain, sizeof gain));
  for (int i = 0; i < 2; i++) filter<<<1, N>>>(data(i));
  HIP(hipDeviceSynchronize());
  managed_total = 10;
  tally<<<1, 1>>>();
  weigh<<<1, N>>>(out);
  HIP(hipMemcpyToSymbol(HIP_SYMBOL(weights), values + 2, sizeof weights));
  weigh<<<1, N>>>(out);
}

void attributes() {
  float *values = data();
  reverse<<<2, N / 2, N / 2 * sizeof(float)>>>(values);
  void *arguments[] = {&values};
  HIP(hipLaunchCooperativeKernel((void *)reverse, dim3(2), dim3(N / 2), arguments, N / 2 * sizeof(float), 0));
}

void memory() {
  float *in = data(), *cleared = fresh<float>(N), *unwritten = fresh<float>(N);
  copy_some<<<1, N>>>(data(1), in, data(2), N - 6);
  clear<<<1, N>>>(cleared);
  accumulate<<<1, N>>>(cleared, in);
  accumulate<<<1, N>>>(unwritten, in);
  overrun<<<1, N>>>(data());
  look_back<<<1, N - 1>>>(zeros<float>(N), in + 1);
  bump<<<1, N>>>(upload(std::vector<float>(N, 1)), zeros<int>(1));
  bump_untyped<<<1, N>>>(upload(std::vector<int>(N, 5)));
  idle<<<1, 1>>>();
}

void failures() {
  stamp<<<1, 1>>>(zeros<long>(1));
  spin<<<1, 1>>>(zeros<int>(2), !FAULTY);
  stray<<<1, 1>>>(data(), 1L << 44);
}

void race() { queue_up<<<N, N>>>(zeros<int>(N * N), zeros<int>(1)); }

int main(int, char **argv) {
  run_scenario(argv, {{"pointers", pointers},
                      {"variables", variables},
                      {"attributes", attributes},
                      {"memory", memory},
                      {"failures", failures},
                      {"race", race}});
  HIP(hipDeviceSynchronize());
}
