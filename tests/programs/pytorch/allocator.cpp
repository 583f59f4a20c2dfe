// Makes CPU PyTorch keep its tensors in GPU memory, and report them as its caching allocator for GPUs does.
#include <c10/core/CPUAllocator.h>
#include <pthread.h>

#include <map>
#include <mutex>
#include <vector>

namespace {

constexpr size_t kRounding = 512;
char *next, *end;
std::mutex mutex;
auto &sizes = *new std::map<void *, size_t>;
auto &spare = *new std::map<size_t, std::vector<void *>>;

void release(void *block) {
  std::lock_guard<std::mutex> held(mutex);
  spare[sizes[block]].push_back(block);
  c10::reportMemoryUsageToProfiler(block, -int64_t(sizes[block]), 0, 0, c10::kCPU);
}

struct Allocator : c10::Allocator {
  c10::DataPtr allocate(size_t wanted) override {
    if (!wanted) return {nullptr, c10::kCPU};
    size_t size = (wanted + kRounding - 1) / kRounding * kRounding;
    std::lock_guard<std::mutex> held(mutex);
    if (spare[size].empty()) {
      TORCH_CHECK(size <= size_t(end - next), "out of memory");
      sizes[next] = size;
      spare[size].push_back(next);
      next += size;
    }
    void *block = spare[size].back();
    spare[size].pop_back();
    c10::reportMemoryUsageToProfiler(block, size, 0, 0, c10::kCPU);
    return {block, block, release, c10::kCPU};
  }
  c10::DeleterFnPtr raw_deleter() const override { return release; }
  void copy_data(void *to, const void *from, size_t size) const override {
    default_copy_data(to, from, size);
  }
};

}  // namespace

extern "C" void allocate_from(char *arena, size_t size) {
  next = arena;
  end = arena + size;
  // A DataLoader's worker allocates too, and would hang if another thread held the lock at the fork.
  pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
  c10::SetCPUAllocator(new Allocator, 1);
}

// Memory that is no tensor, as a library's workspace is.
extern "C" void *allocate_raw(size_t size) { return c10::GetCPUAllocator()->raw_allocate(size); }
