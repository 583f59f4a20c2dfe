// Passes a struct that is mostly unset, as PyTorch's lists of tensors are, over what earlier calls left on
// the stack.
#include "../program.h"

struct Lists {
  int *addresses[400];
};

__global__ void bump_first(Lists lists) { lists.addresses[0][global_id()]++; }

__attribute__((noinline)) void launch_with_leftovers(int *values) {
  Lists lists;
  asm volatile("" ::"r"(&lists) : "memory");
  lists.addresses[0] = values;
  bump_first<<<1, 64>>>(lists);
}

__attribute__((noinline)) void launch_at_depth(int *values, size_t depth) {
  asm volatile("" ::"r"(alloca(depth)) : "memory");
  launch_with_leftovers(values);
  asm volatile("" ::: "memory");
}

int main() {
  int *values = zeros<int>(64);
  for (size_t depth = 16; depth < 10'000; depth += 2000) {
    add<<<1, 64>>>(values, 1);
    launch_at_depth(values, depth);
  }
  EXPECT(download(values, 1)[0] == 10);
}
