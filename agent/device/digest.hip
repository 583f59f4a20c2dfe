// The digest kernel for AMD and NVIDIA. It includes no vendor header and uses no cross-lane
// operation, so it builds with any clang and runs at any wave size.
#define DEVICE __attribute__((device))
#define DIGEST_INLINE static inline DEVICE __attribute__((always_inline))

#include "job.h"

#ifdef __NVPTX__
DIGEST_INLINE unsigned thread_index() { return __nvvm_read_ptx_sreg_tid_x(); }
DIGEST_INLINE unsigned block_index() { return __nvvm_read_ptx_sreg_ctaid_x(); }
DIGEST_INLINE void wait_for_block() { __nvvm_bar_sync(0); }
DIGEST_INLINE void order_memory() { __nvvm_membar_gl(); }
#else
DIGEST_INLINE unsigned thread_index() { return __builtin_amdgcn_workitem_id_x(); }
DIGEST_INLINE unsigned block_index() { return __builtin_amdgcn_workgroup_id_x(); }
DIGEST_INLINE void wait_for_block() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
DIGEST_INLINE void order_memory() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent"); }
#endif

template <class T>
using Global = const __attribute__((address_space(1))) T *;
typedef Word WordPair __attribute__((ext_vector_type(2)));

DIGEST_INLINE void add(Digest &sum, Digest term) {
  sum.low += term.low;
  sum.high += term.high;
}

DIGEST_INLINE void add_pair(Digest &sum, WordPair pair, unsigned index) {
  add(sum, digest_word(pair.x, digest_position_key(2 * index)));
  add(sum, digest_word(pair.y, digest_position_key(2 * index + 1)));
}

// Returns how many words it has covered.
DIGEST_INLINE unsigned add_aligned(Digest &sum, Word address, unsigned size) {
  constexpr unsigned kInFlight = 8;
  Global<WordPair> pairs = (Global<WordPair>)address;
  unsigned count = size / 16, index = thread_index();
  for (; index + (kInFlight - 1) * DIGEST_THREADS < count; index += kInFlight * DIGEST_THREADS) {
    WordPair loaded[kInFlight];
#pragma unroll
    for (unsigned i = 0; i < kInFlight; i++) loaded[i] = pairs[index + i * DIGEST_THREADS];
#pragma unroll
    for (unsigned i = 0; i < kInFlight; i++) add_pair(sum, loaded[i], index + i * DIGEST_THREADS);
  }
  for (; index < count; index += DIGEST_THREADS) add_pair(sum, pairs[index], index);
  return 2 * count;
}

DIGEST_INLINE Word load_word(Word address, unsigned bytes_left) {
  if (bytes_left >= 8 && address % 4 == 0)
    return ((Global<unsigned>)address)[0] | (Word)((Global<unsigned>)address)[1] << 32;
  Word word = 0;
  for (unsigned i = 0; i < 8 && i < bytes_left; i++)
    word |= (Word)((Global<unsigned char>)address)[i] << 8 * i;
  return word;
}

// The result is in thread 0.
DIGEST_INLINE Digest digest_chunk(Word address, unsigned size) {
  static __attribute__((shared)) Digest shares[DIGEST_THREADS];
  Digest sum = {0, 0};
  unsigned thread = thread_index(), done = address % 16 == 0 ? add_aligned(sum, address, size) : 0;
  for (unsigned index = done + thread; 8 * index < size; index += DIGEST_THREADS)
    add(sum, digest_word(load_word(address + 8 * index, size - 8 * index), digest_position_key(index)));
  shares[thread] = sum;
  wait_for_block();
  if (thread < 16) {
    for (unsigned i = thread + 16; i < DIGEST_THREADS; i += 16) add(sum, shares[i]);
    shares[thread] = sum;
  }
  wait_for_block();
  if (thread == 0) {
    for (unsigned i = 1; i < 16; i++) add(sum, shares[i]);
    add(sum, digest_length(size));
  }
  return sum;
}

// Returns whether this block was the region's last, and then leaves the total in `digest`.
DIGEST_INLINE bool add_to_region(RunningSum *sum, Digest &digest, Word blocks) {
  __atomic_fetch_add(&sum->low, digest.low, __ATOMIC_RELAXED);
  __atomic_fetch_add(&sum->high, digest.high, __ATOMIC_RELAXED);
  order_memory();
  if (__atomic_fetch_add(&sum->blocks_done, 1ULL, __ATOMIC_RELAXED) != blocks - 1) return false;
  order_memory();
  __atomic_exchange_n(&sum->blocks_done, 0ULL, __ATOMIC_RELAXED);
  digest.low = __atomic_exchange_n(&sum->low, 0ULL, __ATOMIC_RELAXED);
  digest.high = __atomic_exchange_n(&sum->high, 0ULL, __ATOMIC_RELAXED);
  return true;
}

template <int kRegions>
struct Job {
  JobHead head;
  JobRegion regions[kRegions];
};

template <int kRegions>
DIGEST_INLINE void run(const Job<kRegions> &job) {
  unsigned low = 0, high = job.head.region_count;
  while (high - low > 1) {
    unsigned middle = (low + high) / 2;
    if (job.regions[middle].first_block <= block_index())
      low = middle;
    else
      high = middle;
  }
  Word size = job.regions[low].size, chunk = block_index() - job.regions[low].first_block;
  Word start = chunk_start(size, chunk), slot = job.regions[low].slot;
  Digest digest = digest_chunk(job.regions[low].address + start, chunk_start(size, chunk + 1) - start);
  if (thread_index() != 0) return;
  if (!job.head.sums) {
    slot += chunk;
  } else if (chunk_count(size) > 1) {
    digest = digest_weigh(digest, chunk);
    if (!add_to_region(&job.head.sums[slot], digest, chunk_count(size))) return;
  }
  job.head.results[slot] = digest;
}

extern "C" __attribute__((global)) void hiptrace_digest_few(Job<FEW_REGIONS> job) { run(job); }
extern "C" __attribute__((global)) void hiptrace_digest_many(Job<MANY_REGIONS> job) { run(job); }
