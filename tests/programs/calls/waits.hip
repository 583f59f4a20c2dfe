// Work that cannot finish until the launching thread does something more. Each scenario ends with
// everything idle, then adds 100 to the same 64 integers.
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <mutex>
#include <thread>

#include "../program.h"

constexpr int kCount = 64;

__global__ void add_when_told(int *values, int *go) {
  __atomic_store_n(go + 1, 1, __ATOMIC_RELEASE);  // Says that it has started.
  while (!__atomic_load_n(go, __ATOMIC_ACQUIRE)) __builtin_amdgcn_s_sleep(1);
  values[threadIdx.x] += 1;
}

namespace {

int *values;
hipStream_t stream;

void for_host() {
  int *go;
  HIP(hipHostMalloc(&go, 2 * sizeof *go));
  *go = 0;
  add_when_told<<<1, kCount, 0, stream>>>(values, go);
  __atomic_store_n(go, 1, __ATOMIC_RELEASE);
}

void for_stream_value() {
  uint64_t *gate;
  HIP(hipExtMallocWithFlags((void **)&gate, sizeof *gate, hipMallocSignalMemory));
  hipStream_t writer = new_stream();
  HIP(hipStreamWaitValue64(stream, gate, 42, hipStreamWaitValueEq, ~0ull));
  add<<<1, kCount, 0, stream>>>(values, 1);
  HIP(hipStreamWriteValue64(writer, gate, 42, 0));
}

void for_callback() {
  static std::mutex mutex;
  std::lock_guard held(mutex);
  auto take_lock = [](hipStream_t, hipError_t, void *) { std::lock_guard taken(mutex); };
  HIP(hipStreamAddCallback(stream, take_lock, nullptr, 0));
  add<<<1, kCount, 0, stream>>>(values, 1);
}

// Two streams add to halves of one buffer, the first of them late.
void for_neighbour() {
  int *go, *halves = zeros<int>(2 * kCount);
  hipStream_t second = new_stream();
  HIP(hipHostMalloc(&go, 2 * sizeof *go));
  *go = 0;
  add_when_told<<<1, kCount, 0, stream>>>(halves + kCount, go);
  std::thread teller([=] { usleep(500'000), __atomic_store_n(go, 1, __ATOMIC_RELEASE); });
  add<<<1, kCount, 0, second>>>(halves, 2);
  teller.join();
  add<<<1, kCount, 0, stream>>>(values, 1);
}

// During the third launch, a download holds its copy engine until the first kernel ends.
void for_copy_engine() {
  int *go, *landing, *untouched, *others = zeros<int>(kCount);
  hipStream_t second = new_stream();
  HIP(hipMalloc(&untouched, kCount * sizeof *untouched));  // So a tracer has no other stream to wait for.
  HIP(hipHostMalloc(&go, 2 * sizeof *go));
  HIP(hipHostMalloc(&landing, kCount * sizeof *landing));
  *go = 0;
  add_when_told<<<1, kCount, 0, stream>>>(values, go);
  HIP(hipMemcpyAsync(landing, values, kCount * sizeof *landing, hipMemcpyDeviceToHost, stream));
  add<<<1, kCount, 0, second>>>(others, 1);
  add<<<1, kCount, 0, second>>>(untouched, 1);
  __atomic_store_n(go, 1, __ATOMIC_RELEASE);
}

// The handler interrupts a tracer's wait for the first kernel, and waits for another thread's launch.
void for_signal_handler() {
  static std::atomic<bool> launched;
  int *go, *others = zeros<int>(kCount);
  hipStream_t second = new_stream();
  HIP(hipHostMalloc(&go, 2 * sizeof *go));
  go[0] = go[1] = 0;
  signal(SIGUSR1, [](int) {
    while (!launched) usleep(1000);
  });
  std::thread worker([&, first = pthread_self()] {
    while (!__atomic_load_n(go + 1, __ATOMIC_ACQUIRE)) usleep(1000);
    usleep(50000);
    pthread_kill(first, SIGUSR1);
    add<<<1, kCount, 0, second>>>(others, 1);
    launched = true;
    __atomic_store_n(go, 1, __ATOMIC_RELEASE);
  });
  add_when_told<<<1, kCount, 0, stream>>>(values, go);
  worker.join();
}

// Nothing is stuck here: a second stream waits for the first by an event.
void for_event() {
  hipStream_t second = new_stream();
  hipEvent_t done;
  HIP(hipEventCreate(&done));
  add<<<1, kCount, 0, stream>>>(values, 3);
  HIP(hipEventRecord(done, stream));
  HIP(hipStreamWaitEvent(second, done, 0));
  add<<<1, kCount, 0, second>>>(values, -2);
  HIP(hipEventSynchronize(done));
  HIP(hipStreamSynchronize(second));
}

}  // namespace

int main(int, char **argv) {
  values = zeros<int>(kCount);
  stream = new_stream();
  run_scenario(argv, {{"host", for_host},
                      {"stream_value", for_stream_value},
                      {"callback", for_callback},
                      {"neighbour", for_neighbour},
                      {"copy_engine", for_copy_engine},
                      {"signal_handler", for_signal_handler},
                      {"event", for_event}});
  HIP(hipDeviceSynchronize());
  add<<<1, kCount>>>(values, 100);
  EXPECT(download(values, kCount) == std::vector<int>(kCount, 101));
}
