// With an argument, each launch spoils its output in another way, which some tolerances forgive.
#include "../program.h"

enum Way { NONE, THREE_STEPS, NEAR_ZERO, ONE_NAN, REVERSED, MINUS_ZERO, HUGE_ONE, ONE_TENTH };

__global__ void nudge(float *out, const float *in, int way) {
  int i = threadIdx.x;
  float value = i == 7 ? 1e-9f : in[i];
  if (way == THREE_STEPS) value = __int_as_float(__float_as_int(value) + 3);
  if (way == NEAR_ZERO && i == 7) value *= 2;
  if (way == ONE_NAN && i == 7) value = NAN;
  if (i == 8) value = way == MINUS_ZERO ? -0.f : way == HUGE_ONE ? 1e25f : way == ONE_TENTH ? 0.1f : 0;
  out[way == REVERSED ? 63 - i : i] = value;
}

int main(int argc, char **) {
  for (int way = THREE_STEPS; way <= ONE_TENTH; way++)
    nudge<<<1, 64>>>(zeros<float>(64), upload(samples(64, way)), argc > 1 ? way : NONE);
  HIP(hipDeviceSynchronize());
}
