// What debug information has to say: structs, a table of them, device variables, and a constructor.
// BAD=1 fuses the multiply-add in `drift`, and uploads too few bytes of `taps`. BAD=2 breaks only `scatter`.
#include "program.h"

constexpr int kCount = 256;

namespace sim {
// Clang describes this struct only where its constructor is compiled, which is the host.
struct Body {
  Body() : at(0), speed(0) {}
  float at, speed;
};
// From its round values and its -0, the content alone would pass for another type.
__constant__ float taps[12];
}  // namespace sim

struct Row {
  long length;
  float *values;
};
struct Params {
  const float *in;
  Row *rows;
};

__global__ void drift(sim::Body *bodies) {
#pragma clang fp contract(off)
  sim::Body &body = bodies[global_id()];
  body.at = BAD == 1 ? fmaf(body.speed, 0.3f, body.at) : body.speed * 0.3f + body.at;
}

__global__ void filter(const float *__restrict__ in, float *__restrict__ out) {
  float sum = 0;
  for (int k = 0; k < 12; k++) sum += sim::taps[k] * in[(global_id() + k) % kCount];
  out[global_id()] = sum;
}

__global__ void scatter(Params params, int row) {
  params.rows[row].values[global_id()] = params.in[global_id()] * (BAD == 2 ? 3 : 2);
}

int main() {
  std::vector<sim::Body> host(kCount);
  for (int i = 0; i < kCount; i++) host[i].at = 2 + sinf(i * 0.37f), host[i].speed = 2 + cosf(i * 0.11f);
  drift<<<1, kCount>>>(upload(host));

  float taps[12] = {1, 3, 0, -2, -0.f, 1, 5, 0, -6, -3, 2, 9}, *in = upload(samples(kCount));
  HIP(hipMemcpyToSymbol(sim::taps, taps, BAD == 1 ? 12 : sizeof taps));
  filter<<<1, kCount>>>(in, upload(samples(kCount)));

  std::vector<Row> rows = {{kCount, upload(samples(kCount))}, {kCount, upload(samples(kCount))}};
  scatter<<<1, kCount>>>({in, upload(rows)}, 1);
  HIP(hipDeviceSynchronize());
}
