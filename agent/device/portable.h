// What the digest kernel needs from the GPU. It includes no vendor header and uses no cross-lane operation,
// so it builds with any clang and runs at any wave size.
#ifndef HIPTRACE_PORTABLE_H
#define HIPTRACE_PORTABLE_H

#define DEVICE_INLINE inline __attribute__((device, always_inline))
#define DIGEST_INLINE static DEVICE_INLINE

#ifdef __NVPTX__
// In three instructions. NVIDIA's own takes four, to be done sooner, but here only their number counts.
DIGEST_INLINE unsigned long long multiply(unsigned long long a, unsigned long long b) {
  unsigned low, high;
  asm("{ .reg .b64 wide; mul.wide.u32 wide, %2, %4; mov.b64 {%0, %1}, wide;"
      " mad.lo.u32 %1, %2, %5, %1; mad.lo.u32 %1, %3, %4, %1; }"
      : "=&r"(low), "=&r"(high)
      : "r"((unsigned)a), "r"((unsigned)(a >> 32)), "r"((unsigned)b), "r"((unsigned)(b >> 32)));
  return low | (unsigned long long)high << 32;
}
#define DIGEST_MULTIPLY multiply
#endif

#include "job.h"

#ifdef __NVPTX__
#define ONE_COPY static __attribute__((device, noinline))  // Halves the PTX, which the driver must compile.
#define KERNEL \
  extern "C" __attribute__((global, launch_bounds(DIGEST_THREADS, BLOCKS_PER_MULTIPROCESSOR))) void
DIGEST_INLINE unsigned thread_index() { return __nvvm_read_ptx_sreg_tid_x(); }
DIGEST_INLINE unsigned block_index() { return __nvvm_read_ptx_sreg_ctaid_x(); }
DIGEST_INLINE void wait_for_block() { __nvvm_bar_sync(0); }
DIGEST_INLINE void order_memory() { __nvvm_membar_gl(); }
// Only exchanges read and zero the running sums, and each has happened in the L2 cache once it gives its
// result. All that goes to the host depends on those results, so these two need no fence, which would take
// microseconds.
DIGEST_INLINE void acquire_sums() { asm volatile("" : : : "memory"); }
DIGEST_INLINE void release_to_host() { asm volatile("" : : : "memory"); }
DIGEST_INLINE void flush_to_host() {}  // A store at system scope stays in no cache.
// digest_kernel.py makes this an instruction for the GPUs that have it.
DIGEST_INLINE void let_next_kernel_start() {
  asm volatile("// griddepcontrol.launch_dependents;" : : : "memory");
}
DIGEST_INLINE unsigned doubled_bytes(unsigned word, bool high) {
  return __nvvm_prmt(word, 0, high ? 0x3322 : 0x1100);
}
#else
#define ONE_COPY DIGEST_INLINE
#define KERNEL extern "C" __attribute__((global)) void
DIGEST_INLINE unsigned thread_index() { return __builtin_amdgcn_workitem_id_x(); }
DIGEST_INLINE unsigned block_index() { return __builtin_amdgcn_workgroup_id_x(); }
DIGEST_INLINE void wait_for_block() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
DIGEST_INLINE void order_memory() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent"); }
DIGEST_INLINE void acquire_sums() { order_memory(); }
DIGEST_INLINE void release_to_host() { __builtin_amdgcn_fence(__ATOMIC_RELEASE, ""); }
// On gfx90a a store has no scope, and would stay in the L2 cache if the pinned memory were coarse-grained.
DIGEST_INLINE void flush_to_host() { release_to_host(); }
DIGEST_INLINE void let_next_kernel_start() {}
// The two bytes in one half of a word, each of them twice.
DIGEST_INLINE unsigned doubled_bytes(unsigned word, bool high) {
  word >>= 16 * high;
  return ((word & 0xff) | (word & 0xff00) << 8) * 0x101;
}
#endif

template <class T>
using Global = __attribute__((address_space(1))) T *;
typedef Word WordPair __attribute__((ext_vector_type(2)));  // The 16 bytes that a thread loads at once.

// For pinned memory, which the host polls. An atomic with no scope has the system's. A plain store need not
// leave the GPU's caches until the program next waits.
DIGEST_INLINE void store_for_host(void *place, Word word) {
  __atomic_store_n((Global<Word>)(Word)place, word, __ATOMIC_RELAXED);
}

DIGEST_INLINE Word load_from_host(const void *place) {
  return __atomic_load_n((Global<Word>)(Word)place, __ATOMIC_RELAXED);
}

// These are for device memory. `place` holds 8 bytes.
DIGEST_INLINE Word exchange(void *place, Word word) {
  return __atomic_exchange_n((Global<Word>)(Word)place, word, __ATOMIC_RELAXED);
}

DIGEST_INLINE Word add_atomically(Word *place, Word term) {
  return __atomic_fetch_add((Global<Word>)(Word)place, term, __ATOMIC_RELAXED);
}

// Doubles that are not negative have the order of their bits.
DIGEST_INLINE void raise_atomically(double *place, double magnitude) {
  __atomic_fetch_max((Global<Word>)(Word)place, bits_of_double(magnitude), __ATOMIC_RELAXED);
}

// Returns what rounding took from the sum.
DIGEST_INLINE double add_atomically(double *place, double term) {
#ifdef __NVPTX__
  return lost_in_sum(__atomic_fetch_add((Global<double>)(Word)place, term, __ATOMIC_RELAXED), term);
#else
  // Most AMD GPUs cannot add doubles atomically, and compare-and-swap lets one block through at a time. Here
  // a block that displaces another's sum takes it along, so the blocks that meet combine as in a tree.
  double lost = 0;
  while (Word displaced = exchange(place, bits_of_double(term))) {
    double a = double_from_bits(displaced), b = double_from_bits(exchange(place, 0));
    lost += lost_in_sum(a, b);
    term = a + b;
  }
  return lost;
#endif
}

#endif
