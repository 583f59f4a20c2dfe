// 16 threads each allocate, clear, launch on, read back and free a buffer, 25 times, while the main thread
// forks. Each launch adds another number, from 0 to 399.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "../program.h"

constexpr int kThreads = 16, kRounds = 25, kCount = 64;

void work(int thread, hipStream_t stream) {
  for (int round = 0; round < kRounds; ++round) {
    int *values = fresh<int>(kCount), number = thread * kRounds + round, result;
    HIP(hipMemsetAsync(values, 0, kCount * sizeof(int), stream));
    add<<<1, kCount, 0, stream>>>(values, number);
    HIP(hipMemcpyWithStream(&result, values, sizeof result, hipMemcpyDeviceToHost, stream));
    EXPECT(result == number);
    HIP(hipFree(values));
  }
}

int main() {
  std::atomic<int> working = kThreads;
  std::vector<std::thread> threads;
  for (int i = 0; i < kThreads; ++i)
    threads.emplace_back([&, i, stream = new_stream()] { work(i, stream), --working; });
  do {
    int status;
    pid_t child = fork();
    if (!child) _exit(0);
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
    usleep(10000);
  } while (working);
  for (auto &thread : threads) thread.join();
}
