// Two threads each allocate their own data and feed their own stream with 30 launches of the same
// `step`. They start in either order and pause at random, so they interleave differently on every run.
// Plant: in B, the 20th launch of the second thread gets element 9 wrong.
// Verdict: good against good is `same`. Against B, that launch: arg0, index 9.
#include <unistd.h>

#include <random>
#include <thread>

#include "../program.h"

constexpr int kCount = 256;

__global__ void step(float *values, int wrong_index) {
  values[global_id()] = 0.97f * values[global_id()] + (global_id() == wrong_index ? 5 : 0.01f);
}

float *feed(int seed, int wrong_launch) {
  std::random_device random;
  usleep(random() % 5000);
  float *values = upload(samples(kCount, seed));
  hipStream_t stream = new_stream();
  for (int launch = 1; launch <= 30; ++launch) {
    usleep(random() % 1000);
    step<<<1, kCount, 0, stream>>>(values, launch == wrong_launch ? 9 : -1);
  }
  HIP(hipStreamSynchronize(stream));
  return values;
}

int main(int, char **argv) {
  HIP(hipInit(0));
  float *results[2];
  std::thread first([&] { results[0] = feed(0, 0); });
  std::thread second([&] { results[1] = feed(1, given(argv, "bad") ? 20 : 0); });
  first.join();
  second.join();
  print_sum("first", results[0], kCount);
  print_sum("second", results[1], kCount);
}
