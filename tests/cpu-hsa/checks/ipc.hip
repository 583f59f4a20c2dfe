// A child process changes its parent's device memory.
#include "ipc.h"

int main() {
  int *values = lend_to_child(sequence<int>(1024), [](int *borrowed) { add<<<4, 256>>>(borrowed, 5); });
  EXPECT(download(values, 1024) == sequence(1024, 5));
}
