// A split-step Schroedinger solver. Its Stockham FFT bounces between two buffers, and nothing is const.
#include "app.h"

constexpr int kLength = 256, kBatch = 2, kSize = kLength * kBatch, kSteps = 4;

__device__ float2 times(float2 a, float2 b) {
  return make_float2(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}

__device__ float2 root(float2 *roots, int k, int sign) { return make_float2(roots[k].x, sign * roots[k].y); }

__global__ void radix2(float2 *in, float2 *out, float2 *roots, int span, int sign) {
  Output put;
  int i = thread_index() % (kLength / 2), base = thread_index() / (kLength / 2) * kLength, k = i % span;
  float2 a = in[base + i], b = times(in[base + i + kLength / 2], root(roots, k * kLength / 2 / span, sign));
  for (int m = 0; m < 2; ++m) put(out[base + (i - k) * 2 + k + m * span], m ? a - b : a + b);
}

__global__ void radix4(float2 *in, float2 *out, float2 *roots, int span, int sign) {
  Output put;
  int i = thread_index() % (kLength / 4), base = thread_index() / (kLength / 4) * kLength, k = i % span;
  float2 v[4];
  for (int m = 0; m < 4; ++m)
    v[m] = times(in[base + i + m * kLength / 4], root(roots, m * k * kLength / 4 / span, sign));
  float2 odd = times(v[1] - v[3], make_float2(0, -sign));
  float2 sums[] = {(v[0] + v[2]) + (v[1] + v[3]), (v[0] - v[2]) + odd, (v[0] + v[2]) - (v[1] + v[3]),
                   (v[0] - v[2]) - odd};
  for (int m = 0; m < 4; ++m) put(out[base + (i - k) * 4 + k + m * span], sums[m]);
}

__global__ void disperse(float2 *spectrum, float dt) {
  Output put;
  int i = thread_index(), k = min(i % kLength, kLength - i % kLength);
  float phase = -dt * k * k / 64;
  put(spectrum[i], times(spectrum[i], make_float2(cosf(phase), sinf(phase))));
}

__global__ void rescale(float2 *wave, float factor) {
  Output put;
  put(wave[thread_index()], wave[thread_index()] * factor);
}

__device__ float2 focused(float2 value, float dt) {
  float phase = dt * (value.x * value.x + value.y * value.y);
  return times(value, make_float2(cosf(phase), sinf(phase)));
}

__global__ void focus(float2 *wave, float dt) {
  Output put;
  put(wave[thread_index()], focused(wave[thread_index()], dt));
}

__global__ void rescale_and_focus(float2 *wave, float factor, float dt) {
  Output put;
  put(wave[thread_index()], focused(wave[thread_index()] * factor, dt));
}

// Both radices take an even number of passes, so the result is where the input was.
void transform(float2 *data, float2 *work, float2 *roots, int sign) {
  int radix = changed("algorithm") ? 4 : 2;
  for (int span = 1; span < kLength; span *= radix) {
    if (radix == 4)
      LAUNCH(radix4, cover(kSize / 4), data, work, roots, span, sign);
    else
      LAUNCH(radix2, cover(kSize / 2), data, work, roots, span, sign);
    std::swap(data, work);
  }
}

int main(int argc, char **argv) {
  start(argc, argv);
  std::vector<float2> host_roots(kLength), host(kSize);
  for (int k = 0; k < kLength; ++k)
    host_roots[k] = make_float2(cos(2 * M_PI * k / kLength), -sin(2 * M_PI * k / kLength));
  for (int i = 0; i < kSize; ++i)
    host[i] = make_float2(1.5 / cosh((i % kLength - 128) / 20.0) + uniform(0, 0.1), uniform(-0.1, 0.1));
  float2 *roots = to_device(host_roots), *wave = to_device(host), *work = allocate<float2>(kSize);
  for (int step = 0; step < kSteps; ++step) {
    transform(wave, work, roots, 1);
    LAUNCH(disperse, cover(kSize), wave, 0.05f);
    transform(wave, work, roots, -1);
    if (changed("fusion")) {
      LAUNCH(rescale_and_focus, cover(kSize), wave, 1.f / kLength, 0.3f);
    } else {
      LAUNCH(rescale, cover(kSize), wave, 1.f / kLength);
      LAUNCH(focus, cover(kSize), wave, 0.3f);
    }
  }
  print_sum("wave", (float *)wave, 2 * kSize);
}
