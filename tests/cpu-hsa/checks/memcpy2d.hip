// Pitched copies in every direction, and pitched fills.
#include "check.h"

void check(size_t width, size_t height, bool pinned) {
  auto source = sequence<unsigned char>(width * height);
  std::vector<unsigned char> pageable(source.size());
  unsigned char *host = pageable.data(), *a, *b;
  if (pinned) HIP(hipHostMalloc(&host, source.size()));
  std::copy(source.begin(), source.end(), host);
  size_t pitch_a, pitch_b;
  HIP(hipMallocPitch((void **)&a, &pitch_a, width, height));
  HIP(hipMallocPitch((void **)&b, &pitch_b, width + 300, height));
  HIP(hipMemcpy2D(a, pitch_a, host, width, width, height, hipMemcpyHostToDevice));
  HIP(hipMemcpy2D(b, pitch_b, a, pitch_a, width, height, hipMemcpyDeviceToDevice));
  HIP(hipMemset2D(b, pitch_b, 9, 5, 3));
  std::fill_n(host, source.size(), 0);
  HIP(hipMemcpy2D(host, width, b, pitch_b, width, height, hipMemcpyDeviceToHost));
  for (size_t i = 0; i < source.size(); ++i)
    EXPECT(host[i] == (i % width < 5 && i / width < 3 ? 9 : source[i]));
}

int main() {
  for (size_t width : {37, 100, 1040})
    for (bool pinned : {false, true}) check(width, 19, pinned);
}
