// A struct with a host constructor, as most C++ has. BAD only fuses the multiply-add.
#include "trial.h"

struct Body {
  Body() : at(0), speed(0) {}

  float at, speed;
};

__global__ void drift(Body *b) {
#pragma clang fp contract(off)
  Body &x = b[TID];
  x.at = BAD ? fmaf(x.speed, 0.3f, x.at) : x.speed * 0.3f + x.at;
}

int main() {
  std::vector<Body> h(N);
  for (int i = 0; i < N; i++) h[i].at = 2 + sinf(i * 0.37f), h[i].speed = 2 + cosf(i * 0.11f);
  Body *b = device<Body>();
  OK(hipMemcpy(b, h.data(), N * sizeof(Body), hipMemcpyHostToDevice));
  drift<<<ALL>>>(b);
  return finish((float *)b);
}
