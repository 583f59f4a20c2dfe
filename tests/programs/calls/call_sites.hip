// Launches one kernel from two functions, inside ROCTx ranges. Prints the line of each launch.
#include "../program.h"

extern "C" int roctxRangePushA(const char *), roctxRangePop();

[[gnu::noinline]] void forward(int *values) {
  add<<<1, 64>>>(values, 1), printf("%d\n", __LINE__);
  HIP(hipGetLastError());
}

[[gnu::noinline]] void backward(int *values) {
  add<<<1, 64>>>(values, -1), printf("%d\n", __LINE__);
  HIP(hipGetLastError());
}

int main() {
  int *values = zeros<int>(64);
  EXPECT(roctxRangePushA("train") == 0);
#pragma nounroll
  for (int step = 0; step < 3; ++step) {
    EXPECT(roctxRangePushA(("step " + std::to_string(step)).c_str()) == 1);
    forward(values);
    EXPECT(roctxRangePop() == 1);
  }
  backward(values);
  EXPECT(roctxRangePop() == 0);
  forward(values);
  HIP(hipDeviceSynchronize());
}
