// Helpers shared by every part of the stand-in.
//
// Worker threads outlive static destructors, so state they share is made with `*new` and never freed.
#pragma once

#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <time.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

[[noreturn]] inline void fatal(const std::string &why) {
  fprintf(stderr, "cpu-hsa: %s\n", why.c_str());
  abort();
}

inline unsigned long env_number(const char *name, unsigned long fallback) {
  const char *text = getenv(name);
  if (!text || !*text) return fallback;
  if (text[strspn(text, "0123456789")]) fatal(std::string(name) + " must be a whole number");
  return strtoul(text, nullptr, 10);
}

inline uint64_t now_ns() {
  timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec * 1'000'000'000ull + t.tv_nsec;
}

// Answers a get_info query. Name the type: the caller's buffer is exactly that large.
template <class T>
hsa_status_t answer(void *out, const T &value) {
  memcpy(out, &value, sizeof value);
  return HSA_STATUS_SUCCESS;
}

// Most HSA handles here are the address of the object they name.
template <class T, class Handle>
T &object(Handle h) {
  return *reinterpret_cast<T *>(h.handle);
}
inline uint64_t handle_of(const void *p) { return reinterpret_cast<uint64_t>(p); }

// Agents are numbered: the CPU, then the GPUs.
constexpr uint64_t kCpuAgent = 1, kFirstGpuAgent = 2, kMaxGpus = 8;
inline bool is_gpu(hsa_agent_t agent) { return agent.handle >= kFirstGpuAgent; }
