// Blurs an image in pitched memory. Usage: pitched_image good|bad|tight [roomy] [plain] [dense]
// "roomy" asks for wider rows, to get the pitch of another vendor. "plain" copies whole blocks, padding and
// all. "dense" ignores the pitch throughout, which is wasteful but right. Plant: "bad" gets row 70, column 5
// wrong in the third blur. "tight" takes the pitch for 256 in that blur.
#include "../program.h"

constexpr int kWidth = 50, kHeight = 600, kRowBytes = kWidth * sizeof(float);

__global__ void blur(float *out, const float *in, int stride, int wrong_row) {
  int x = threadIdx.x, y = blockIdx.x;
  float sum = in[y * stride + (x + 1) % kWidth] + in[(y + 1) % kHeight * stride + x];
  out[y * stride + x] = sum / 2 + (y == wrong_row && x == 5);
}

int main(int, char **argv) {
  size_t pitch, asked = kRowBytes + 256 * given(argv, "roomy");
  float *image;
  hipPitchedPtr spare;
  HIP(hipMallocPitch((void **)&image, &pitch, asked, kHeight));
  HIP(hipMalloc3D(&spare, {asked, kHeight / 2, 2}));
  float *other = (float *)spare.ptr;
  std::vector<float> pixels = samples(kWidth * kHeight), padded(pitch * kHeight / sizeof(float));
  bool dense = given(argv, "dense");
  if (dense) pitch = kRowBytes;
  int stride = pitch / sizeof(float);
  for (int y = 0; y < kHeight; ++y) memcpy(&padded[y * stride], &pixels[y * kWidth], kRowBytes);
  bool plain = dense || given(argv, "plain");
  if (plain)
    HIP(hipMemcpy(image, padded.data(), pitch * kHeight, hipMemcpyHostToDevice));
  else
    HIP(hipMemcpy2D(image, pitch, pixels.data(), kRowBytes, kRowBytes, kHeight, hipMemcpyHostToDevice));
  for (int step = 1; step <= 4; ++step, std::swap(image, other))
    blur<<<kHeight, kWidth>>>(other, image, step == 3 && given(argv, "tight") ? 64 : stride,
                              step == 3 && given(argv, "bad") ? 70 : -1);
  print_sum("row", image + 3 * stride + 2, kWidth - 2);
  HIP(hipMemset2D(image + 9 * stride + 4, pitch, 0, 40, 500));
  if (plain)
    HIP(hipMemcpy(padded.data(), image, pitch * kHeight, hipMemcpyDeviceToHost));
  else
    HIP(hipMemcpy2D(pixels.data(), kRowBytes, image, pitch, kRowBytes, kHeight, hipMemcpyDeviceToHost));
  HIP(hipFree(image));
  HIP(hipFree(other));
}
