#pragma once

#include <hsa/amd_hsa_signal.h>

#include <atomic>
#include <functional>

#include "common.h"

// Lets threads sleep until something may have changed.
class Event {
 public:
  void notify();
  // Returns when `done` holds. Tests it after each notify, and every `poll_ns` if that is not 0.
  void wait_until(const std::function<bool()> &done, long poll_ns = 0);

 private:
  std::atomic<uint32_t> epoch_{0}, sleepers_{0};
};

struct Signal {
  amd_signal_t abi{};  // First: HIP and device code read a handle as an amd_signal_t.
  Event changed;
  std::atomic<int> handlers{0};
  bool destroyed = false;
};

bool satisfies(hsa_signal_value_t value, hsa_signal_condition_t, hsa_signal_value_t operand);
void wait_for_signal(hsa_signal_t, const std::function<bool(hsa_signal_value_t)> &done);
void wait_for_zero(hsa_signal_t);

// Does a piece of device work, then stamps and decrements its completion signal, if it has one.
void run_and_complete(hsa_signal_t completion, const std::function<void()> &work);
