// Signals, their time stamps, and the thread that calls asynchronous handlers.
#include "signals.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <cstdlib>
#include <list>
#include <mutex>
#include <thread>
#include <vector>

namespace {

// Device code changes a signal by a plain atomic, with no notify, so waiters also poll.
constexpr long kPollNs = 1'000'000;

struct Handler {
  hsa_signal_t signal;
  hsa_signal_condition_t condition;
  hsa_signal_value_t operand;
  hsa_amd_signal_handler call;
  void *data;
};

std::mutex mutex;
// Signals are reused, never freed: a waiter may destroy one while its writer is still notifying.
auto &spare_signals = *new std::vector<Signal *>;
auto &new_handlers = *new std::list<Handler>;
auto &new_functions = *new std::list<std::function<void()>>;
Event handler_event;
std::atomic<bool> is_shut_down;
std::atomic<uint64_t> handler_rounds;
pid_t handler_process;

volatile int64_t *value_of(hsa_signal_t signal) { return &object<Signal>(signal).abi.value; }

void announce(hsa_signal_t handle) {
  Signal &signal = object<Signal>(handle);
  signal.changed.notify();
  if (signal.handlers) handler_event.notify();
}

unsigned long handler_delay_us() {
  static const unsigned long delay_us = env_number("CPU_HSA_HANDLER_DELAY_US", 0);
  return delay_us;
}

// Runs user callbacks, so it has no access to device memory. A round has the same order as in AMD's HSA.
void serve_handlers() {
  std::list<Handler> handlers;
  handler_event.wait_until([&] {
    if (is_shut_down) return true;
    handlers.remove_if([](const Handler &h) {
      for (;;) {
        hsa_signal_value_t value = hsa_signal_load_relaxed(h.signal);
        if (!satisfies(value, h.condition, h.operand)) return false;
        if (handler_delay_us()) usleep(handler_delay_us());
        if (!h.call(value, h.data)) break;
      }
      Signal &signal = object<Signal>(h.signal);
      std::lock_guard lock(mutex);
      if (--signal.handlers == 0 && signal.destroyed) spare_signals.push_back(&signal);
      return true;
    });
    std::list<std::function<void()>> functions;
    {
      std::lock_guard lock(mutex);
      if (!new_handlers.empty()) handler_event.notify();
      handlers.splice(handlers.end(), new_handlers);
      functions.swap(new_functions);
    }
    for (const auto &function : functions) function();
    ++handler_rounds;
    return false;
  });
}

void finish_due_handlers() {
  constexpr uint64_t kPatienceNs = 1'000'000'000;  // A user's callback may never return.
  if (getpid() != handler_process || is_shut_down) return;
  for (uint64_t goal = handler_rounds + 3, start = now_ns();
       handler_rounds < goal && now_ns() - start < kPatienceNs; usleep(100))
    handler_event.notify();
}

void start_handler_thread() {
  static std::once_flag started;
  std::call_once(started, [] {
    handler_process = getpid();
    std::thread(serve_handlers).detach();
    // HIP tears itself down at exit without waiting for handlers. That race is only for tests that ask for
    // it.
    if (!handler_delay_us()) atexit(finish_due_handlers);
  });
}

}  // namespace

void Event::notify() {
  ++epoch_;
  if (sleepers_) syscall(SYS_futex, &epoch_, FUTEX_WAKE_PRIVATE, INT_MAX);
}

void Event::wait_until(const std::function<bool()> &done, long poll_ns) {
  timespec poll{0, poll_ns};
  for (uint32_t seen = epoch_; !done(); seen = epoch_) {
    ++sleepers_;
    syscall(SYS_futex, &epoch_, FUTEX_WAIT_PRIVATE, seen, poll_ns ? &poll : nullptr);
    --sleepers_;
  }
}

bool satisfies(hsa_signal_value_t value, hsa_signal_condition_t condition, hsa_signal_value_t operand) {
  switch (condition) {
    case HSA_SIGNAL_CONDITION_EQ: return value == operand;
    case HSA_SIGNAL_CONDITION_NE: return value != operand;
    case HSA_SIGNAL_CONDITION_LT: return value < operand;
    default: return value >= operand;
  }
}

void wait_for_signal(hsa_signal_t signal, const std::function<bool(hsa_signal_value_t)> &done) {
  object<Signal>(signal).changed.wait_until([&] { return done(hsa_signal_load_relaxed(signal)); }, kPollNs);
}

void wait_for_zero(hsa_signal_t signal) {
  if (signal.handle) wait_for_signal(signal, [](hsa_signal_value_t value) { return value == 0; });
}

void run_and_complete(hsa_signal_t completion, const std::function<void()> &work) {
  static const unsigned long delay_us = env_number("CPU_HSA_DELAY_US", 0);
  if (delay_us) usleep(delay_us);
  uint64_t start = now_ns();
  work();
  if (!completion.handle) return;
  object<Signal>(completion).abi.start_ts = start;
  object<Signal>(completion).abi.end_ts = now_ns();
  hsa_signal_subtract_relaxed(completion, 1);
}

hsa_status_t hsa_signal_create(hsa_signal_value_t value, uint32_t, const hsa_agent_t *, hsa_signal_t *out) {
  std::lock_guard lock(mutex);
  if (spare_signals.empty()) spare_signals.push_back(new Signal);
  Signal *signal = spare_signals.back();
  spare_signals.pop_back();
  signal->destroyed = false;
  signal->abi.kind = AMD_SIGNAL_KIND_USER;
  signal->abi.value = value;
  signal->abi.start_ts = signal->abi.end_ts = 0;
  *out = {handle_of(signal)};
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_signal_create(hsa_signal_value_t value, uint32_t, const hsa_agent_t *, uint64_t,
                                   hsa_signal_t *out) {
  return hsa_signal_create(value, 0, nullptr, out);
}

hsa_status_t hsa_signal_destroy(hsa_signal_t handle) {
  if (!handle.handle) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  Signal &signal = object<Signal>(handle);
  std::lock_guard lock(mutex);
  signal.destroyed = true;
  if (!signal.handlers) spare_signals.push_back(&signal);  // A pending handler still needs it.
  return HSA_STATUS_SUCCESS;
}

hsa_signal_value_t hsa_signal_load_relaxed(hsa_signal_t signal) {
  return __atomic_load_n(value_of(signal), __ATOMIC_SEQ_CST);
}
void hsa_signal_silent_store_relaxed(hsa_signal_t signal, hsa_signal_value_t value) {
  __atomic_store_n(value_of(signal), value, __ATOMIC_SEQ_CST);
}
void hsa_signal_store_relaxed(hsa_signal_t signal, hsa_signal_value_t value) {
  hsa_signal_silent_store_relaxed(signal, value);
  announce(signal);
}
void hsa_signal_store_screlease(hsa_signal_t signal, hsa_signal_value_t value) {
  hsa_signal_store_relaxed(signal, value);
}
void hsa_signal_add_relaxed(hsa_signal_t signal, hsa_signal_value_t value) {
  __atomic_add_fetch(value_of(signal), value, __ATOMIC_SEQ_CST);
  announce(signal);
}
void hsa_signal_subtract_relaxed(hsa_signal_t signal, hsa_signal_value_t value) {
  hsa_signal_add_relaxed(signal, -value);
}

hsa_signal_value_t hsa_signal_wait_scacquire(hsa_signal_t signal, hsa_signal_condition_t condition,
                                             hsa_signal_value_t operand, uint64_t timeout_ns,
                                             hsa_wait_state_t) {
  uint64_t start = now_ns();
  hsa_signal_value_t last;
  wait_for_signal(signal, [&](hsa_signal_value_t value) {
    last = value;
    return satisfies(value, condition, operand) || now_ns() - start >= timeout_ns;
  });
  return last;
}

hsa_status_t hsa_amd_signal_value_pointer(hsa_signal_t signal, volatile hsa_signal_value_t **out) {
  *out = value_of(signal);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_signal_async_handler(hsa_signal_t signal, hsa_signal_condition_t condition,
                                          hsa_signal_value_t operand, hsa_amd_signal_handler call,
                                          void *data) {
  start_handler_thread();
  ++object<Signal>(signal).handlers;
  {
    std::lock_guard lock(mutex);
    new_handlers.push_back({signal, condition, operand, call, data});
  }
  handler_event.notify();
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_async_function(void (*call)(void *), void *data) {
  start_handler_thread();
  {
    std::lock_guard lock(mutex);
    new_functions.emplace_back([=] { call(data); });
  }
  handler_event.notify();
  return HSA_STATUS_SUCCESS;
}

// Handlers can run until this returns. Delayed ones are made to, which is the worst that AMD's HSA allows.
hsa_status_t hsa_shut_down() {
  if (handler_delay_us()) finish_due_handlers();
  is_shut_down = true;
  return HSA_STATUS_SUCCESS;
}

// Time stamps are always taken.
hsa_status_t hsa_amd_profiling_set_profiler_enabled(hsa_queue_t *, int) { return HSA_STATUS_SUCCESS; }
hsa_status_t hsa_amd_profiling_async_copy_enable(bool) { return HSA_STATUS_SUCCESS; }

hsa_status_t hsa_amd_profiling_get_dispatch_time(hsa_agent_t, hsa_signal_t signal,
                                                 hsa_amd_profiling_dispatch_time_t *out) {
  *out = {object<Signal>(signal).abi.start_ts, object<Signal>(signal).abi.end_ts};
  return HSA_STATUS_SUCCESS;
}
hsa_status_t hsa_amd_profiling_get_async_copy_time(hsa_signal_t signal,
                                                   hsa_amd_profiling_async_copy_time_t *out) {
  *out = {object<Signal>(signal).abi.start_ts, object<Signal>(signal).abi.end_ts};
  return HSA_STATUS_SUCCESS;
}
