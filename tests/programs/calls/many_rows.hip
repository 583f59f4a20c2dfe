// Launches that each reach very many arrays of floats, through a table.
#include "../program.h"

constexpr int kRows = 1100;

__global__ void add(float **rows) {
  for (int i = 0; i < kRows; ++i) *rows[i] += 0.25f;
}

int main() {
  float **rows = upload(tabulate<float *>(kRows, [](size_t i) { return upload(std::vector<float>(1, i)); }));
  for (int round = 0; round < 3; ++round) add<<<1, 1>>>(rows);
  HIP(hipDeviceSynchronize());
}
