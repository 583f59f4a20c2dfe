// One pool holds `scratch` (256 floats) and, right behind it, `table`, which is read 20 launches later.
// Plant: B sizes the grid of `prepare` for waves of 32, so it is twice too large and overruns the table.
// Verdict: launch 2, `prepare`, arg0 from index 256, with grid 8 for 4. `look_up` is a victim.
#include "../program.h"

constexpr int kCount = 256, kWave = 64;

__global__ void make_table(float *table) { table[global_id()] = 1 + global_id() * 0.5f; }
__global__ void prepare(float *scratch) { scratch[global_id()] = -1.f - global_id(); }
__global__ void relax(float *state) { state[global_id()] = 0.9f * state[global_id()] + 0.1f; }
__global__ void look_up(float *state, const float *table) { state[global_id()] *= table[global_id()]; }

int main(int, char **argv) {
  float *pool = fresh<float>(4 * kCount), *scratch = pool, *table = pool + kCount;
  float *state = upload(samples(kCount));
  make_table<<<1, kCount>>>(table);
  prepare<<<kCount / (given(argv, "bad") ? 32 : kWave), kWave>>>(scratch);
  for (int i = 0; i < 20; ++i) relax<<<1, kCount>>>(state);
  look_up<<<1, kCount>>>(state, table);
  print_sum("state", state, kCount);
}
