// With "bad", one launch of `poke` writes to a table that it is not given. The table is large enough to be
// taken on trust, and its uses lie further apart than a window leads in. With "update", the next is a write.
#include "../programs/program.h"

constexpr int kCells = 64, kTableCells = 1 << 16;

// The address is inverted, so that it passes for no pointer.
__global__ void poke(float *own, uintptr_t inverted, int turn, int faulty_turn) {
  own[global_id()] += 1;
  if (turn == faulty_turn) reinterpret_cast<float *>(~inverted)[1000 + global_id()] = 9;
}

__global__ void look_up(float *out, const float *table) { out[global_id()] += table[1000 + global_id()]; }

int main(int, char **argv) {
  float *table = upload(samples(kTableCells)), *own = upload(samples(kCells)), *out = upload(samples(kCells));
  for (int turn = 0; turn < 5; turn++) {
    for (int i = 0; i < 39; i++) {
      if (i == 4)
        poke<<<1, kCells>>>(own, ~reinterpret_cast<uintptr_t>(table), turn, given(argv, "bad") ? 3 : -1);
      else
        add<<<1, kCells>>>(i == 36 && given(argv, "update") ? table : own, 1.f);
    }
    look_up<<<1, kCells>>>(out, table);
  }
  print_sum("out", out, kCells);
}
