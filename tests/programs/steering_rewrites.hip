// Harmless rewrites whose data looks like the original's gone wrong, so that to replace it plants a fault.
// Usage: steering_rewrites SCENARIO [other] [fault]. Each prints its results.
#include "program.h"

constexpr int N = 1024;
bool other, fault;

#define EACH <<<N / 64, 64>>>
#define I int(blockIdx.x * blockDim.x + threadIdx.x)

float *sampled(unsigned seed = 0) { return upload(samples(N, seed)); }
void print_rounded(const float *device, int count) {
  double total = 0;
  for (float value : download(device, count)) total += value;
  printf("%.5g\n", total);
}

__global__ void slope(float *f, const float *x) { f[I] = 0.3f * x[(I + 1) % N] - x[I] * x[I]; }
__global__ void axpy(float *x, float a, const float *p) { x[I] += a * p[I]; }
__global__ void add_both(float *x, float a, const float *p, float b, const float *q) {
  x[I] += a * p[I] + b * q[I];
}

// Adams-Bashforth with an Euler start: one axpy finishes the first step, but no later one.
void first_turn() {
  float *x = sampled(), *f = zeros<float>(N), *g = zeros<float>(N), dt = 0.05f;
  slope EACH(g, x);
  if (other) {
    axpy EACH(x, dt, g);
  } else {
    add_both EACH(x, dt, g, 0, f);
  }
  for (int turn = 0; turn < 4; ++turn) {
    slope EACH(f, x);
    if (other) {
      axpy EACH(x, 1.5f * dt, f);
      axpy EACH(x, -0.5f * dt, g);
    } else {
      add_both EACH(x, 1.5f * dt, f, -0.5f * dt, g);
    }
    std::swap(f, g);
  }
  print_rounded(x, N);
}

__global__ void damp(float *x, float factor) { x[I] *= factor; }
__global__ void axpy_damp(float *x, float a, const float *p, float factor) {
  x[I] = (x[I] + a * p[I]) * factor;
}

// The second of two kernels does nothing at first. With `skip` it is not even launched then.
void decay(bool skip) {
  float *x = sampled(), *f = zeros<float>(N);
#pragma nounroll
  for (int turn = 0; turn < 5; ++turn) {
    float factor = turn < 2 ? 1 : 0.97f;
    slope EACH(f, x);
    if (other) {
      axpy EACH(x, 0.1f, f);
      if (!skip || factor != 1) damp EACH(x, factor);
    } else {
      axpy_damp EACH(x, 0.1f, f, factor);
    }
  }
  print_rounded(x, N);
}

__global__ void affine(float *out, const float *in, float bias) { out[I] = 0.9f * in[(I + 1) % N] + bias; }
__global__ void linear(float *out, const float *in) { out[I] = 0.9f * in[(I + 1) % N]; }
__global__ void add_bias(float *out, const float *in, float bias) { out[I] = in[I] + bias; }

// The same with an array between the two, and a bias that starts at zero.
void zero_bias() {
  float *x = sampled(), *y = zeros<float>(N), *product = zeros<float>(N);
#pragma nounroll
  for (int turn = 0; turn < 4; ++turn) {
    if (other) {
      linear EACH(product, x);
      add_bias EACH(y, product, 0.02f * turn);
    } else {
      affine EACH(y, x, 0.02f * turn);
    }
    axpy EACH(x, 0.5f, y);
  }
  print_rounded(x, N);
}

__global__ void thread_sums(float *parts, const float *x, int n) {
  parts[I] = 0;
  for (int k = I; k < n; k += gridDim.x * blockDim.x) parts[I] += x[k];
}

__global__ void add_parts(float *total, const float *parts, int count) {
  *total = 0;
  for (int k = 0; k < count; ++k) *total += parts[k];
}

// The threads' parts agree as long as no thread has two items.
void growing() {
  float *x = sampled(), *parts = zeros<float>(N), *total = zeros<float>(1);
  int threads = other ? 64 : 128;
  for (int n : {200, N}) {
    thread_sums<<<4, threads>>>(parts, x, n);
    add_parts<<<1, 1>>>(total, parts, 4 * threads);
    print_rounded(total, 1);
  }
}

template <int Size>
__global__ void block_sums(float *parts, const float *x) {
  parts[blockIdx.x] = 0;
  for (int k = 0; k < Size; ++k) parts[blockIdx.x] += x[blockIdx.x * Size + k];
}

// Two kernels leave other numbers of parts, which the host adds up.
void host_sum() {
  float *x = sampled(), *parts = zeros<float>(64), total = 0;
  int count = other ? N / 128 : N / 64;
  (other ? block_sums<128> : block_sums<64>)<<<count, 1>>>(parts, x);
  auto host = download(parts, 64);
  for (int k = 0; k < count; ++k) total += host[k];
  printf("%.5g\n", total);
}

__global__ void scan_blocks(float *out, float *totals, const float *x) {
  if (threadIdx.x) return;
  float sum = 0;
  for (int i = I; i < I + int(blockDim.x); ++i) out[i] = sum += x[i];
  totals[blockIdx.x] = sum;
}

__global__ void add_offsets(float *out, const float *totals) {
  for (int block = 0; block < int(blockIdx.x); ++block) out[I] += totals[block];
}

void scan() {
  float *x = sampled(), *out = zeros<float>(N), *totals = zeros<float>(64);
  int threads = other ? 128 : 64;
  scan_blocks<<<N / threads, threads>>>(out, totals, x);
  add_offsets<<<N / threads, threads>>>(out, totals);
  print_rounded(out, N);
}

__global__ void differences(float *out, const float *x) { out[I] = x[I] - (threadIdx.x ? x[I - 1] : 0); }
__global__ void mend_seams(float *out, const float *x) {
  if (I && !threadIdx.x) out[I] -= x[I - 1];
}

// Nearly all elements agree, and the rest are unfinished. With `pulse` those lie close together.
void seams(bool pulse) {
  std::vector<float> host = samples(N);
  for (int i = 0; i < N; ++i) host[i] *= !pulse || (i > 400 && i < 600);
  float *x = upload(host), *out = upload(std::vector<float>(N, 7));
  int threads = other ? 32 : 64;
  differences<<<N / threads, threads>>>(out, x);
  mend_seams<<<N / threads, threads>>>(out, x);
  print_rounded(out, N);
}

__global__ void ramp(float *out, const float *x, float end) { out[I] = x[I] * (I < N - 40 ? 3 : end); }
__global__ void scale(float *x, float gain) { x[I] *= gain; }

// With `fault`, the first kernel is wrong at the end of the array, and the second throughout.
void tail() {
  float *x = sampled(), *out = zeros<float>(N);
  int threads = other ? 32 : 64;
  ramp<<<N / threads, threads>>>(out, x, fault ? 2 : 3);
  scale<<<N / threads, threads>>>(out, fault ? 1.01f : 1.1f);
  axpy EACH(x, 2, out);
  print_rounded(x, N);
}

__global__ void collect(float *values, int *cells, const float *x) {
  int cell = threadIdx.x * gridDim.x + blockIdx.x;
  values[I] = 10 + x[cell], cells[I] = cell;
}

__global__ void react(float *rates, const float *values) { rates[I] = values[I] * values[I]; }
__global__ void deposit(float *out, const float *rates, const int *cells) {
  out[cells[I]] = rates[I] * (cells[I] % 7);
}

// The order of the list follows the blocks. Its values are all within a tenth of each other.
void list() {
  float *x = sampled(), *values = zeros<float>(N), *rates = zeros<float>(N), *out = zeros<float>(N);
  int *cells = zeros<int>(N), threads = other ? 128 : 64;
  collect<<<N / threads, threads>>>(values, cells, x);
  react EACH(rates, values);
  deposit EACH(out, rates, cells);
  print_rounded(out, N);
}

__global__ void first_row(float *out, const float *field) { out[I] = field[I]; }
__global__ void first_column(float *out, const float *field) { out[I] = field[I * 32]; }
__global__ void count_hot(int *count, const float *row) { atomicAdd(count, row[I] > 290); }

// Temperatures, which `other` keeps transposed.
void transposed() {
  auto temperature = [](int k) {
    return other ? 280 + k % 32 + 0.01f * (k / 32) : 280 + k / 32 + 0.01f * (k % 32);
  };
  float *field = upload(tabulate<float>(N, temperature)), *row = zeros<float>(32);
  int *count = zeros<int>(1);
  (other ? first_column : first_row)<<<1, 32>>>(row, field);
  count_hot<<<1, 32>>>(count, row);
  print_sum("hot", count, 1);
}

// One kernel works in place on two arrays, which `other` takes in the other order.
void swapped() {
  float *x[] = {sampled(0), sampled(1)};
  for (int turn = 0; turn < 8; ++turn) damp EACH(x[(turn + other) % 2], (turn + other) % 2 ? 0.9f : 0.8f);
  for (float *each : x) print_rounded(each, N);
}

__global__ void diffuse(float *out, const float *in) { out[I] = 0.9f * in[I] + 0.1f * in[(I + 1) % N]; }

// With `fault` it adds the source twice in one turn.
void twice() {
  float *x = sampled(), *y = zeros<float>(N), *source = sampled(1);
  for (int turn = 1; turn <= 8; ++turn) {
    diffuse EACH(y, x);
    std::swap(x, y);
    for (int k = 0; k <= (fault && turn == 4); ++k) axpy EACH(x, 0.01f, source);
  }
  print_rounded(x, N);
}

__global__ void peek(float *out, const float *x) { *out = *x; }
__global__ void dose_and_damp(float *dose, float *x, float a, float factor) {
  dose[I] += a * x[I];
  x[I] *= factor;
}

// `other` adds up the dose later in each turn, bit for bit the same. No paired kernel ever reads it.
void deferred() {
  float *x = sampled(), *y = zeros<float>(N), *dose = zeros<float>(N), *seen = zeros<float>(1);
  for (int turn = 1; turn <= 100; ++turn) {
    diffuse EACH(y, x);
    std::swap(x, y);
    if (!other) axpy EACH(dose, 0.1f, x);
    peek<<<1, 1>>>(seen, x);
    if (other) {
      dose_and_damp EACH(dose, x, fault && turn == 90 ? 0.115f : 0.1f, 0.999f);
    } else {
      damp EACH(x, 0.999f);
    }
  }
  print_rounded(dose, N);
}

__global__ void draw(unsigned *state, float *noise) {
  state[I] = state[I] * 1664525 + 1013904223;
  noise[I] = state[I] * 0x1p-32f;
}
__global__ void count_large(int *counts, const float *x) { counts[I] += x[I] > 0.5f; }

// With `fault` it loses a draw, so the next one has the very inputs that the lost one would have had.
void generator() {
  float *x = sampled(), *noise = zeros<float>(N);
  unsigned *state = reinterpret_cast<unsigned *>(sampled(1));
  int *counts = zeros<int>(N);
  for (int turn = 1; turn <= 8; ++turn) {
    if (!fault || turn != 4) draw EACH(state, noise);
    axpy EACH(x, 0.1f, noise);
    count_large EACH(counts, x);
  }
  print_rounded(x, N);
}

__global__ void add_and_damp(float *x, const float *p, float factor) { x[I] = (x[I] + p[I]) * factor; }
__global__ void keep_copy(float *x, float *copy) { copy[I] = 3 * x[I] + 5; }

// `other` fuses two kernels, and then writes to the array that lies behind their output.
void pooled() {
  float *x = upload(samples(2 * N)), *source = sampled(1), *seen = zeros<float>(1);
  for (int turn = 1; turn <= 6; ++turn) {
    if (other) {
      add_and_damp EACH(x, source, fault && turn == 4 ? 0.8f : 0.9f);
      keep_copy EACH(x, x + N);
    } else {
      axpy EACH(x, 1, source);
      damp EACH(x, 0.9f);
    }
    peek<<<1, 1>>>(seen, x);
  }
  print_rounded(x, N);
}

__global__ void relax(float *u, const float *f, int colour) {
  if (I % 2 != colour) return;
  u[I] += 1.15f * (0.45f * (u[(I + 1) % N] + u[(I + N - 1) % N]) + f[I] - u[I]);
}

// With `fault` it loses a black sweep, which looks just like one red sweep too many.
void red_black() {
  float *u = sampled(), *f = sampled(1), *seen = zeros<float>(1);
  for (int cycle = 0; cycle < 3; ++cycle) {
    for (int half = 0; half < 6; ++half) {
      if (!fault || cycle != 1 || half != 1) relax EACH(u, f, half % 2);
    }
    peek<<<1, 1>>>(seen, u);
  }
  print_rounded(u, N);
}

__global__ void add_and_measure(float *next, const float *x, float *change) {
  next[I] = (next[I] + 1) * 0.5f;
  if (!I) *change = fabsf(next[0] - x[0]);
}
__global__ void add_and_halve(float *next) { next[I] = (next[I] + 1) * 0.5f; }
__global__ void measure(const float *next, const float *x, float *change) { *change = fabsf(next[0] - x[0]); }

// With `fault` it loses a launch, so that a turn repeats the last one's output. `other` fuses two kernels.
void stale() {
  float *x = sampled(), *next = zeros<float>(N), *shares = zeros<float>(N), *change = zeros<float>(1);
  for (int turn = 1; turn <= 8; ++turn) {
    if (!fault || turn != 4) slope EACH(shares, x);
    diffuse EACH(next, shares);
    HIP(hipMemset(change, 0, sizeof(float)));
    if (other) {
      add_and_measure EACH(next, x, change);
    } else {
      add_and_halve EACH(next);
      measure<<<1, 1>>>(next, x, change);
    }
    std::swap(x, next);
    if (download(change, 1)[0] == 0) break;
  }
  print_rounded(x, N);
}

__global__ void axpy_twice(float *x, float *y, const float *p) { x[I] += p[I], y[I] += 2 * p[I]; }

// `other` splits a kernel. With `fault` it loses the first of two memsets that look alike.
void two_memsets() {
  float *source = sampled(), *x, *y;
  HIP(hipMalloc(&x, N * sizeof(float)));
  HIP(hipMalloc(&y, N * sizeof(float)));
  if (!fault) HIP(hipMemset(x, 0, N * sizeof(float)));
  HIP(hipMemset(y, 0, N * sizeof(float)));
  if (other) {
    axpy EACH(x, 1, source);
    axpy EACH(y, 2, source);
  } else {
    axpy_twice EACH(x, y, source);
  }
  add_both EACH(source, 1, x, 1, y);
  print_rounded(source, N);
}

int main(int, char **argv) {
  other = given(argv, "other"), fault = given(argv, "fault");
  return run_scenario(argv, {{"first_turn", first_turn},
                             {"idle_decay", [] { decay(false); }},
                             {"late_decay", [] { decay(true); }},
                             {"zero_bias", zero_bias},
                             {"growing", growing},
                             {"host_sum", host_sum},
                             {"scan", scan},
                             {"seams", [] { seams(false); }},
                             {"pulse", [] { seams(true); }},
                             {"tail", tail},
                             {"list", list},
                             {"transposed", transposed},
                             {"swapped", swapped},
                             {"twice", twice},
                             {"generator", generator},
                             {"pooled", pooled},
                             {"red_black", red_black},
                             {"stale", stale},
                             {"two_memsets", two_memsets},
                             {"deferred", deferred}});
}
