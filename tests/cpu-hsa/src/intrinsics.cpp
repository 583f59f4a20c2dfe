// What compiled kernels call. cpu-hipcc turns llvm.amdgcn.a.b into cpu_amdgcn_a_b.
#include <sched.h>

#include <algorithm>
#include <cmath>

#include "workgroup.h"

namespace {

uint32_t read_lane(uint32_t value, unsigned lane) {
  const Meeting &wave = meet_wave(value);
  return wave.has(lane) ? wave.values[lane] : 0;
}

uint32_t count_lanes_below(uint64_t mask) {
  return __builtin_popcountll(mask & ((uint64_t(1) << this_item().lane) - 1));
}

// The lane that a data-parallel-primitive control word makes `lane` read, or -1.
int dpp_source(int lane, int control) {
  int row = lane & ~15, column = lane & 15, n = control & 15;
  if (control <= 0xff) return (lane & ~3) | (control >> 2 * (lane & 3) & 3);
  switch (control & ~15) {
    case 0x100: return column + n < 16 ? lane + n : -1;
    case 0x110: return column >= n ? lane - n : -1;
    case 0x120: return row | ((column - n) & 15);
  }
  switch (control) {
    case 0x130: return lane + 1;
    case 0x134: return (lane + 1) & 63;
    case 0x138: return lane - 1;
    case 0x13c: return (lane - 1) & 63;
    case 0x140: return lane ^ 15;
    case 0x141: return lane ^ 7;
    case 0x142: return row - 1;
    case 0x143: return lane >= 32 ? 31 : -1;
  }
  fatal("unsupported DPP control " + std::to_string(control));
}

template <class Update>
uint32_t update_atomically(uint32_t *address, Update update) {
  uint32_t old = __atomic_load_n(address, __ATOMIC_RELAXED);
  while (!__atomic_compare_exchange_n(address, &old, update(old), true, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED)) {
  }
  return old;
}

// Bits: signalling NaN, quiet NaN, then -inf, -normal, -subnormal, -0, +0, ... +inf.
template <class T>
bool in_class(T x, uint32_t mask) {
  if (std::isnan(x)) return mask & (issignaling(x) ? 1 : 2);
  int magnitude = std::isinf(x) ? 3 : std::isnormal(x) ? 2 : x != 0;
  return mask >> (std::signbit(x) ? 5 - magnitude : 6 + magnitude) & 1;
}

}  // namespace

extern "C" {

// Calls that cpu-hipcc adds.
void cpu_hsa_set_implicit_args(const void *args) { this_item().implicit_args = args; }
void cpu_hsa_meeting_point(uint32_t number) { this_item().meeting_point = number; }
void cpu_hsa_inline_assembly(const char *text) { fatal(std::string("GPU assembly: ") + text); }
uint64_t cpu_hsa_ballot(uint32_t vote) {
  const Meeting &wave = meet_wave(vote);
  uint64_t votes = 0;
  for (unsigned lane = 0; lane < 64; ++lane) votes |= uint64_t(wave.values[lane] != 0) << lane;
  return votes & wave.lanes;
}

// Position.
uint32_t cpu_amdgcn_workitem_id_x() { return this_item().local[0]; }
uint32_t cpu_amdgcn_workitem_id_y() { return this_item().local[1]; }
uint32_t cpu_amdgcn_workitem_id_z() { return this_item().local[2]; }
uint32_t cpu_amdgcn_workgroup_id_x() { return this_item().group[0]; }
uint32_t cpu_amdgcn_workgroup_id_y() { return this_item().group[1]; }
uint32_t cpu_amdgcn_workgroup_id_z() { return this_item().group[2]; }
const void *cpu_amdgcn_dispatch_ptr() { return this_item().dispatch; }
const void *cpu_amdgcn_implicitarg_ptr() { return this_item().implicit_args; }
uint32_t cpu_amdgcn_mbcnt_lo(uint32_t mask, uint32_t add) { return add + count_lanes_below(mask); }
uint32_t cpu_amdgcn_mbcnt_hi(uint32_t mask, uint32_t add) {
  return add + count_lanes_below(uint64_t(mask) << 32);
}

// Waiting and time.
void cpu_amdgcn_s_barrier() { wait_for_workgroup(); }
void cpu_amdgcn_wave_barrier() { meet_wave(0); }
void cpu_amdgcn_s_sleep(uint32_t) { sched_yield(); }
void cpu_amdgcn_s_waitcnt(uint32_t) {}
uint64_t cpu_amdgcn_s_memtime() { return now_ns(); }
uint64_t cpu_amdgcn_s_memrealtime() { return now_ns(); }

// Exchanges between lanes.
uint32_t cpu_amdgcn_readlane(uint32_t value, uint32_t lane) { return read_lane(value, lane); }
uint32_t cpu_amdgcn_readfirstlane(uint32_t value) {
  const Meeting &wave = meet_wave(value);
  return wave.values[__builtin_ctzll(wave.lanes)];
}
uint32_t cpu_amdgcn_ds_bpermute(uint32_t address, uint32_t value) {
  return read_lane(value, address / 4 % 64);
}
uint32_t cpu_amdgcn_ds_permute(uint32_t address, uint32_t value) {
  const Meeting &wave = meet_wave(uint64_t(address / 4 % 64) << 32 | value);
  for (int lane = 63; lane >= 0; --lane)
    if (wave.has(lane) && wave.values[lane] >> 32 == this_item().lane) return wave.values[lane];
  return 0;
}
uint32_t cpu_amdgcn_ds_swizzle(uint32_t value, uint32_t pattern) {
  unsigned lane = this_item().lane;
  if (pattern & 0x8000) return read_lane(value, dpp_source(lane, pattern & 0xff));
  return read_lane(value, (lane & 32) | ((((lane & pattern) | pattern >> 5) ^ pattern >> 10) & 31));
}
// An i1 argument has only its lowest bit defined.
uint32_t cpu_amdgcn_update_dpp_i32(uint32_t old, uint32_t value, uint32_t control, uint32_t rows,
                                   uint32_t banks, uint8_t zero_if_missing) {
  const Meeting &wave = meet_wave(value);
  unsigned lane = this_item().lane, source = dpp_source(lane, control);
  if (!(rows >> lane / 16 & 1) || !(banks >> lane / 4 % 4 & 1)) return old;
  return wave.has(source) ? wave.values[source] : zero_if_missing & 1 ? 0 : old;
}
uint32_t cpu_amdgcn_mov_dpp_i32(uint32_t value, uint32_t control, uint32_t rows, uint32_t banks,
                                uint8_t zero_if_missing) {
  return cpu_amdgcn_update_dpp_i32(0, value, control, rows, banks, zero_if_missing);
}

// atomicInc and atomicDec.
uint32_t cpu_amdgcn_atomic_inc_i32(uint32_t *address, uint32_t top) {
  return update_atomically(address, [=](uint32_t n) { return n >= top ? 0 : n + 1; });
}
uint32_t cpu_amdgcn_atomic_dec_i32(uint32_t *address, uint32_t top) {
  return update_atomically(address, [=](uint32_t n) { return n == 0 || n > top ? top : n - 1; });
}

// The primitives under AMD's maths library, which is itself compiled into the kernel.
#define MATHS(T, f)                                                                               \
  T cpu_amdgcn_rcp_##f(T x) { return 1 / x; }                                                     \
  T cpu_amdgcn_rsq_##f(T x) { return 1 / std::sqrt(x); }                                          \
  T cpu_amdgcn_ldexp_##f(T x, int n) { return std::ldexp(x, n); }                                 \
  T cpu_amdgcn_fract_##f(T x) { return std::min(x - std::floor(x), std::nextafter(T(1), T(0))); } \
  T cpu_amdgcn_fmed3_##f(T a, T b, T c) {                                                         \
    return std::fmax(std::fmin(a, b), std::fmin(std::fmax(a, b), c));                             \
  }                                                                                               \
  T cpu_amdgcn_frexp_mant_##f(T x) {                                                              \
    int n;                                                                                        \
    return std::frexp(x, &n);                                                                     \
  }                                                                                               \
  int cpu_amdgcn_frexp_exp_i32_##f(T x) {                                                         \
    int n;                                                                                        \
    std::frexp(x, &n);                                                                            \
    return std::isfinite(x) ? n : 0;                                                              \
  }                                                                                               \
  bool cpu_amdgcn_class_##f(T x, uint32_t mask) { return in_class(x, mask); }
MATHS(float, f32)
MATHS(double, f64)

}  // extern "C"
