// Healthy programs in which a late digest could read memory that is gone, or take a write for a stray one.
#include <sys/wait.h>
#include <unistd.h>

#include "mapping.h"

constexpr size_t kWeights = 1 << 17, kOutputs = 64, kBytes = 4 * kWeights;

__global__ void apply(float *out, const float *weights) { out[threadIdx.x] = weights[threadIdx.x]; }

// Digests do not see where it writes.
__global__ void set_hidden(size_t disguised, float value) { *reinterpret_cast<float *>(~disguised) = value; }

__global__ void wait_for(volatile int *flag) {
  while (!*flag) continue;
}

static float *out;
static char **words;

static void use(const float *weights, hipStream_t stream = nullptr, int times = 12) {
  if (!out) out = fresh<float>(kOutputs);
  for (int i = 0; i < times; i++) apply<<<1, kOutputs, 0, stream>>>(out, weights);
}

static float *trusted() {
  float *weights = fresh<float>(kWeights);
  HIP(hipMemset(weights, 0, kBytes));
  for (int round = 0; round < 2; round++) {
    use(weights);
    HIP(hipDeviceSynchronize());
  }
  return weights;
}

static void hold_up(hipStream_t stream) {
  HIP(hipStreamAddCallback(stream, [](hipStream_t, hipError_t, void *) { usleep(300000); }, nullptr, 0));
}

static void after_reset() {
  trusted();
  HIP(hipDeviceReset());
  out = nullptr;
  trusted();
}

static void freed_from_another_device() {
  float *weights = trusted();
  HIP(hipSetDevice(1));
  HIP(hipFree(weights));
}

// Their sweep takes longer than the test lets the agent wait.
static void unmapped() {
  constexpr size_t kLarge = 96 << 20;
  void *weights;
  HIP(hipMemAddressReserve(&weights, kLarge, 0, nullptr, 0));
  map_more(weights, kLarge);
  for (int round = 0; round < 2; round++) {
    use(static_cast<float *>(weights), nullptr, 2);
    HIP(hipDeviceSynchronize());
    usleep(100000);
  }
  HIP(hipMemUnmap(weights, kLarge));
  usleep(300000);
}

// With one hardware queue for each priority, the agent's stream is stuck until the free has returned.
static void freed_beside_a_waiting_kernel() {
  hipStream_t own = new_stream(), other;
  HIP(hipStreamCreateWithPriority(&other, hipStreamNonBlocking, 1));  // As low as the agent's.
  float *weights;
  int *flag;
  HIP(hipHostMalloc(&flag, sizeof *flag));
  *flag = 0;
  HIP(hipMallocAsync(reinterpret_cast<void **>(&weights), kBytes, own));
  for (int round = 0; round < 2; round++) {
    use(weights, own);
    HIP(hipDeviceSynchronize());
  }
  wait_for<<<1, 1, 0, other>>>(flag);
  HIP(hipFreeAsync(weights, other));
  __atomic_store_n(flag, 1, __ATOMIC_RELEASE);
  HIP(hipDeviceSynchronize());
}

// The test ends the recording meanwhile.
static void freed_unrecorded() {
  atexit([] { puts("ended"); });
  float *weights = trusted();
  puts("ready");
  fflush(stdout);
  getchar();
  set_hidden<<<1, 1>>>(~reinterpret_cast<size_t>(out),
                       0);  // A new kernel makes the agent ask, and so notice.
  HIP(hipFree(weights));
}

static void used_at_exit() {
  HIP(hipFree(nullptr));
  static float *weights;
  atexit([] {
    use(weights);
    HIP(hipDeviceSynchronize());
  });
  weights = trusted();
}

static void beside_a_pool() {
  float *weights = trusted(), *pool = fresh<float>(32 << 20);
  for (size_t place : {kOutputs, 2 * kOutputs}) apply<<<1, kOutputs>>>(pool + place, weights);
  HIP(hipDeviceSynchronize());
}

static void exported() {
  int handles[2], status;
  EXPECT(pipe(handles) == 0);
  hipIpcMemHandle_t handle;
  if (fork() == 0) {
    void *weights;
    EXPECT(read(handles[0], &handle, sizeof handle) == sizeof handle);
    HIP(hipIpcOpenMemHandle(&weights, handle, 1));
    HIP(hipMemset(weights, 1, kBytes));
    HIP(hipDeviceSynchronize());
    exit(0);
  }
  float *weights = trusted();
  HIP(hipIpcGetMemHandle(&handle, weights));
  EXPECT(write(handles[1], &handle, sizeof handle) == sizeof handle);
  EXPECT(wait(&status) > 0 && status == 0);
  use(weights);
}

// In these two each stream has a half of one array, but an operand runs to the end of its allocation.
static void other_half_written_late() {
  float *weights = trusted();
  hipStream_t lower = new_stream(), upper = new_stream();
  hold_up(upper);
  HIP(hipMemsetAsync(weights + kWeights / 2, 1, kBytes / 2, upper));
  use(weights, lower);
  HIP(hipDeviceSynchronize());
}

static void other_half_written_early() {
  float *weights = trusted();
  hipStream_t lower = new_stream(), upper = new_stream();
  hold_up(lower);
  use(weights, lower);
  HIP(hipMemsetAsync(weights + kWeights / 2, 1, kBytes / 2, upper));
  HIP(hipDeviceSynchronize());
}

// With "fault", one value on the way is wrong.
static void hidden_writer() {
  float *weights = trusted();
  for (int step = 1; step < 4; step++) {
    set_hidden<<<1, 1>>>(~reinterpret_cast<size_t>(weights), 1);
    if (step == 2) set_hidden<<<1, 1>>>(~reinterpret_cast<size_t>(weights + given(words, "fault")), 2);
    use(weights, nullptr, 1);
    print_sum("out", out, kOutputs);
    set_hidden<<<1, 1>>>(~reinterpret_cast<size_t>(weights + 1), 0);
  }
}

int main(int, char **argv) {
  words = argv;
#define SCENARIO(name) \
  {                    \
    #name, name        \
  }
  return run_scenario(argv,
                      {SCENARIO(after_reset), SCENARIO(freed_from_another_device), SCENARIO(freed_unrecorded),
                       SCENARIO(unmapped), SCENARIO(freed_beside_a_waiting_kernel), SCENARIO(used_at_exit),
                       SCENARIO(beside_a_pool), SCENARIO(exported), SCENARIO(other_half_written_late),
                       SCENARIO(other_half_written_early), SCENARIO(hidden_writer)});
}
