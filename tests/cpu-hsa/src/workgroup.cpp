// Runs a grid on the calling thread: workgroups one after another, each work-item a fiber.
#include "workgroup.h"

#include <sys/mman.h>

#include <algorithm>
#include <vector>

// Saves this fiber's stack pointer in *from and continues the fiber whose stack pointer is `to`.
// swapcontext would do, but costs a system call.
extern "C" void switch_fiber(void **from, void *to);
asm(R"(
  .pushsection .text
  .type switch_fiber, @function
switch_fiber:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
  .popsection
)");

namespace {

constexpr size_t kStackBytes = 256 << 10, kGuardBytes = 4096, kSavedRegisters = 6;

class StackPool {
 public:
  char *take() {
    if (spare_.empty()) {
      void *stack = mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
      if (stack == MAP_FAILED) fatal("out of memory for work-item stacks");
      mprotect(stack, kGuardBytes, PROT_NONE);
      return static_cast<char *>(stack);
    }
    char *stack = spare_.back();
    spare_.pop_back();
    return stack;
  }
  void give_back(char *stack) { spare_.push_back(stack); }

 private:
  std::vector<char *> spare_;
};

enum class State { kReady, kAtMeeting, kAtBarrier, kDone };

struct Fiber {
  WorkItem item;
  State state;
  uint64_t offered;
  char *stack;
  void *stack_pointer;
};

// Never freed: registering a destructor takes the loader's lock, which a thread inside dlopen holds.
thread_local StackPool &stacks = *new StackPool;
thread_local Fiber *current;
thread_local void *scheduler;
thread_local Meeting meeting;

void suspend(State state) {
  current->state = state;
  switch_fiber(&current->stack_pointer, scheduler);
}

void fiber_main() {
  const Dispatch &dispatch = *current->item.dispatch;
  reinterpret_cast<const Kernel *>(dispatch.kernel_object)->work_item(dispatch.kernarg_address);
  suspend(State::kDone);
}

void resume(Fiber &fiber) {
  if (!fiber.stack) {
    fiber.stack = stacks.take();
    void **top = reinterpret_cast<void **>(fiber.stack + kStackBytes);
    *--top = nullptr;  // fiber_main's return address.
    *--top = reinterpret_cast<void *>(fiber_main);
    fiber.stack_pointer = top - kSavedRegisters;
  }
  current = &fiber;
  switch_fiber(&scheduler, fiber.stack_pointer);
  if (fiber.state == State::kDone) stacks.give_back(fiber.stack);
}

// Runs a wave until each of its lanes is done or at the workgroup barrier.
void run_wave(Fiber *lanes, size_t count) {
  do {
    uint32_t earliest = UINT32_MAX;
    for (size_t i = 0; i < count; ++i) {
      if (lanes[i].state == State::kReady) resume(lanes[i]);
      if (lanes[i].state == State::kAtMeeting) earliest = std::min(earliest, lanes[i].item.meeting_point);
    }
    meeting.lanes = 0;
    for (size_t i = 0; i < count; ++i)
      if (lanes[i].state == State::kAtMeeting && lanes[i].item.meeting_point == earliest) {
        meeting.lanes |= uint64_t(1) << i;
        meeting.values[i] = lanes[i].offered;
        lanes[i].state = State::kReady;
      }
  } while (meeting.lanes);
}

void run_workgroup(std::vector<Fiber> &fibers, size_t wave_size) {
  for (bool waiting = true; waiting;) {
    for (size_t first = 0; first < fibers.size(); first += wave_size)
      run_wave(&fibers[first], std::min(wave_size, fibers.size() - first));
    waiting = false;
    for (Fiber &fiber : fibers)
      if (fiber.state == State::kAtBarrier) {
        fiber.state = State::kReady;
        waiting = true;
      }
  }
}

template <class Visit>
void for_each_index(uint32_t nx, uint32_t ny, uint32_t nz, Visit visit) {
  for (uint32_t z = 0; z < nz; ++z)
    for (uint32_t y = 0; y < ny; ++y)
      for (uint32_t x = 0; x < nx; ++x) visit(x, y, z);
}

}  // namespace

WorkItem &this_item() { return current->item; }

const Meeting &meet_wave(uint64_t value) {
  current->offered = value;
  suspend(State::kAtMeeting);
  return meeting;
}

void wait_for_workgroup() { suspend(State::kAtBarrier); }

void run_grid(const Kernel &kernel, const Dispatch &d) {
  const uint64_t grid[] = {d.grid_size_x, d.grid_size_y, d.grid_size_z};
  const uint64_t size[] = {d.workgroup_size_x, d.workgroup_size_y, d.workgroup_size_z};
  auto groups = [&](int axis) { return (grid[axis] + size[axis] - 1) / size[axis]; };
  auto items = [&](int axis, uint32_t group) {  // The last workgroup may be short.
    return std::min(size[axis], grid[axis] - group * size[axis]);
  };
  const uint32_t wave_size = kernel.descriptor.wave_size();
  std::vector<Fiber> fibers;
  for_each_index(groups(0), groups(1), groups(2), [&](uint32_t gx, uint32_t gy, uint32_t gz) {
    fibers.clear();
    for_each_index(items(0, gx), items(1, gy), items(2, gz), [&](uint32_t x, uint32_t y, uint32_t z) {
      uint32_t lane = fibers.size() % wave_size;
      fibers.emplace_back().item = {&d, nullptr, {gx, gy, gz}, {x, y, z}, lane, 0};
    });
    run_workgroup(fibers, wave_size);
  });
}
