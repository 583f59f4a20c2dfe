// Prices a barrier option by Monte Carlo. The generators' states are structs with padding, in device memory.
#include "app.h"

constexpr int kPaths = 256, kDates = 8, kRounds = 3;

struct Generator {
  unsigned state;
  bool has_spare;
  float spare;
};

__global__ void seed_generators(Generator *generators, const unsigned *seeds) {
  Output put;
  put(generators[thread_index()].state, seeds[thread_index()] | 1);
  generators[thread_index()].has_spare = false;
}

__global__ void begin_paths(float *prices, unsigned char *alive, float spot) {
  Output put;
  put(prices[thread_index()], spot);
  put(alive[thread_index()], 1);
}

__device__ float next_uniform(unsigned &state) {
  state ^= state << 13, state ^= state >> 17, state ^= state << 5;
  return ((state >> 9) + 0.5f) * 0x1p-23f;
}

__global__ void draw_normals(Generator *generators, float *normals) {
  Output put;
  Generator &g = generators[thread_index()];
  float normal = g.spare;
  if (!g.has_spare) {
    unsigned state = g.state;
    float radius = sqrtf(-2 * logf(next_uniform(state))), angle = 6.2831853f * next_uniform(state);
    normal = radius * cosf(angle);
    put(g.spare, radius * sinf(angle));
    put(g.state, state);
  }
  g.has_spare = !g.has_spare;
  put(normals[thread_index()], normal);
}

__device__ float moved(float price, float normal, float volatility) {
  return price * expf(0.004f - 0.5f * volatility * volatility + volatility * normal);
}

__global__ void move_prices(float *prices, const float *normals, float volatility) {
  Output put;
  put(prices[thread_index()], moved(prices[thread_index()], normals[thread_index()], volatility));
}

__global__ void knock_out(const float *prices, unsigned char *alive, float barrier) {
  Output put;
  put(alive[thread_index()], alive[thread_index()] && prices[thread_index()] > barrier);
}

__global__ void move_and_knock_out(float *prices, const float *normals, unsigned char *alive,
                                   float volatility, float barrier) {
  Output put;
  int i = thread_index();
  put(prices[i], moved(prices[i], normals[i], volatility));
  put(alive[i], alive[i] && prices[i] > barrier);
}

__global__ void pay(const float *prices, const unsigned char *alive, float *payoffs, float strike) {
  Output put;
  put(payoffs[thread_index()], alive[thread_index()] ? fmaxf(prices[thread_index()] - strike, 0) : 0.f);
}

__global__ void sum_blocks(const float *in, int count, float *out) {
  Output put;
  float sum = block_sum(thread_index() < count ? in[thread_index()] : 0.f);
  if (threadIdx.x == 0) put(out[blockIdx.x], sum);
}

__global__ void sum_atomically(const float *in, float *total) {
  Output put;
  put.add(*total, in[thread_index()]);
}

int main(int argc, char **argv) {
  start(argc, argv);
  Generator *generators = allocate<Generator>(kPaths);
  float *prices = allocate<float>(kPaths), *normals = allocate<float>(kPaths);
  float *payoffs = allocate<float>(kPaths), *partial = allocate<float>(16),
        *totals = allocate<float>(kRounds);
  unsigned char *alive = allocate<unsigned char>(kPaths);
  const Grid paths = cover(kPaths);
  LAUNCH(seed_generators, paths, generators, to_device(random_values<unsigned>(kPaths, 0, 4e9)));
  for (int round = 0; round < kRounds; ++round) {
    LAUNCH(begin_paths, paths, prices, alive, 100.f);
    for (int date = 0; date < kDates; ++date) {
      LAUNCH(draw_normals, paths, generators, normals);
      if (changed("fusion")) {
        LAUNCH(move_and_knock_out, paths, prices, normals, alive, 0.09f, 85.f);
      } else {
        LAUNCH(move_prices, paths, prices, normals, 0.09f);
        LAUNCH(knock_out, paths, prices, alive, 85.f);
      }
    }
    LAUNCH(pay, paths, prices, alive, payoffs, 102.f);
    if (changed("algorithm")) {
      clear(totals + round, 1);
      LAUNCH(sum_atomically, paths, payoffs, totals + round);
    } else {
      LAUNCH(sum_blocks, paths, payoffs, kPaths, partial);
      LAUNCH(sum_blocks, blocks(1), partial, int(paths.blocks.x), totals + round);
    }
  }
  print_sum("payoffs", totals, kRounds);
}
