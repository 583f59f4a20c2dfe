// Kernels for CPU PyTorch to launch. Like PyTorch's own, they take their pointers without types, in a struct.
#include "../program.h"

struct Pointers {
  char *out, *a, *b, *spare;
};

struct Matrices {
  long rows, columns, inner, a_row, a_step, b_step, b_column;
};

__global__ void product(Pointers p, Matrices m) {
  for (long i = threadIdx.x; i < m.rows * m.columns; i += blockDim.x) {
    float sum = 0;
    for (long k = 0; k < m.inner; k++)
      sum += ((float *)p.a)[i / m.columns * m.a_row + k * m.a_step] *
             ((float *)p.b)[k * m.b_step + i % m.columns * m.b_column];
    ((float *)p.out)[i] = sum;
  }
}

// out = scale * a * b + keep * out. Without b, that factor is 1.
__global__ void combine(Pointers p, long count, float scale, float keep) {
  for (long i = threadIdx.x; i < count; i += blockDim.x) {
    float term = scale * ((float *)p.a)[i] * (p.b ? ((float *)p.b)[i] : 1);
    ((float *)p.out)[i] = keep ? term + keep * ((float *)p.out)[i] : term;
  }
}

static hipStream_t stream;
static hipGraphExec_t executable;
static bool capturing;

static void finish() {
  if (!capturing) HIP(hipStreamSynchronize(stream));
}

extern "C" {

void *start(size_t arena_bytes) {
  stream = new_stream();
  return fresh<char>(arena_bytes);
}

void launch_product(const Pointers *pointers, const Matrices *matrices) {
  product<<<1, 64, 0, stream>>>(*pointers, *matrices);
  finish();
}

void launch_combine(const Pointers *pointers, long count, float scale, float keep) {
  combine<<<1, 64, 0, stream>>>(*pointers, count, scale, keep);
  finish();
}

void copy(void *to, const void *from, size_t size) { HIP(hipMemcpy(to, from, size, hipMemcpyDeviceToHost)); }

void begin_capture() {
  HIP(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  capturing = true;
}

void end_capture() {
  hipGraph_t graph;
  HIP(hipStreamEndCapture(stream, &graph));
  HIP(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  capturing = false;
}

void replay() {
  HIP(hipGraphLaunch(executable, stream));
  finish();
}
}
