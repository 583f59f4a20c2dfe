// Heat on a periodic plate: a five-point stencil on pitched rows, whose halo goes through send buffers.
#include "app.h"

constexpr int kWidth = 40, kHeight = 22, kSteps = 16;

__global__ void pack_columns(const float *field, int pitch, float *left, float *right) {
  Output put;
  int y = thread_index();
  if (y >= kHeight) return;
  put(left[y], field[(y + 1) * pitch + 1]);
  put(right[y], field[(y + 1) * pitch + kWidth]);
}

__global__ void unpack_columns(float *field, int pitch, const float *left, const float *right) {
  Output put;
  int y = thread_index();
  if (y >= kHeight) return;
  put(field[(y + 1) * pitch], right[y]);
  put(field[(y + 1) * pitch + kWidth + 1], left[y]);
}

__global__ void wrap_columns(float *field, int pitch) {
  Output put;
  int y = thread_index();
  if (y >= kHeight) return;
  float *row = field + (y + 1) * pitch;
  put(row[0], row[kWidth]);
  put(row[kWidth + 1], row[1]);
}

__global__ void copy_row(float *to, const float *from) {
  Output put;
  if (int x = thread_index(); x < kWidth) put(to[x], from[x]);
}

__global__ void diffuse(float *__restrict__ next, const float *__restrict__ field, const float *conductivity,
                        int pitch, float dt) {
  Output put;
  int x = thread_index(), y = blockIdx.y * blockDim.y + threadIdx.y, at = (y + 1) * pitch + x + 1;
  if (x >= kWidth || y >= kHeight) return;
  float around = field[at - 1] + field[at + 1] + field[at - pitch] + field[at + pitch];
  put(next[at], field[at] + dt * conductivity[y * kWidth + x] * (around - 4 * field[at]));
}

__global__ void total_heat(const float *field, int pitch, float *total) {
  Output put;
  int i = thread_index();
  float sum = block_sum(i < kWidth * kHeight ? field[(i / kWidth + 1) * pitch + i % kWidth + 1] : 0.f);
  if (threadIdx.x == 0) put.add(*total, sum);
}

int main(int argc, char **argv) {
  start(argc, argv);
  float *field, *next;
  size_t pitch_bytes, row_bytes = kWidth * sizeof(float);
  for (float **plate : {&field, &next})
    HIP(hipMallocPitch((void **)plate, &pitch_bytes, (kWidth + 2) * sizeof(float), kHeight + 2));
  int pitch = pitch_bytes / sizeof(float);
  auto host = random_values<float>(kWidth * kHeight, 280, 360);
  size_t rows = outgoing("hipMemcpy2D", host.data(), host.size()) / row_bytes;
  HIP(hipMemcpy2D(field + pitch + 1, pitch_bytes, host.data(), row_bytes, row_bytes, rows,
                  hipMemcpyHostToDevice));
  float *conductivity = to_device(random_values<float>(kWidth * kHeight, 0.5, 1));
  float *left = allocate<float>(kHeight), *right = allocate<float>(kHeight), *total = allocate<float>(1);
  for (int step = 1; step <= kSteps; ++step) {
    if (changed("fusion")) {
      LAUNCH(wrap_columns, cover(kHeight), field, pitch);
    } else {
      LAUNCH(pack_columns, cover(kHeight), field, pitch, left, right);
      LAUNCH(unpack_columns, cover(kHeight), field, pitch, left, right);
    }
    LAUNCH(copy_row, cover(kWidth), field + 1, field + kHeight * pitch + 1);
    LAUNCH(copy_row, cover(kWidth), field + (kHeight + 1) * pitch + 1, field + pitch + 1);
    LAUNCH(diffuse, cover_2d(kWidth, kHeight), next, field, conductivity, pitch, 0.21f);
    std::swap(field, next);
    if (step % 4 == 0) {
      clear(total, 1);
      LAUNCH(total_heat, cover(kWidth * kHeight), field, pitch, total);
      print_sum("heat", total, 1);
    }
  }
  HIP(hipMemcpy2D(host.data(), row_bytes, field + pitch + 1, pitch_bytes, row_bytes, kHeight,
                  hipMemcpyDeviceToHost));
  printf("corner %.9g\n", host[0]);
}
