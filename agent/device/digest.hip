// The kernel that digests regions, and sketches those that hold floats, in one pass. For AMD and NVIDIA.
//
// A thread block reads one span of one region. Its threads add up their shares in shared memory, the blocks
// of a region add up theirs in device memory, and the last of them hands the results to the host.
#include "sketcher.h"

// What a thread or a block has found, but for the sums of the buckets.
struct Share {
  Digest digest;
  double squares, largest;
  Word counts;
};

struct Span {
  JobRegion region;
  Word start, stop;
  unsigned first_chunk, last_chunk;
  unsigned blocks;     // That the region has.
  unsigned remainder;  // Of its first vector's index, by SKETCH_PERIOD.
};

static __attribute__((shared)) struct {
  JobHead head;  // These two are here so that they take up no registers.
  Span span;
  Share shares[DIGEST_THREADS];
  alignas(16) char lane_sums[SKETCH_PERIOD * sizeof(Float8::sums)];  // That format has the most.
  bool is_last;
  bool ends_reading;  // In a graph: the block has no span after this one.
} scratch;

// The threads that add up the shares. They do so beside the first SKETCH_BUCKETS, which add up the buckets.
enum { LEADER = SKETCH_BUCKETS, GATHERERS = 16 };

struct NoSketcher {
  static constexpr unsigned kBatch = 4;
  DEVICE_INLINE bool is_spoilt() const { return false; }
  DEVICE_INLINE void add_unchecked(WordPair, unsigned) {}
  DEVICE_INLINE void add(WordPair, unsigned, Word &) {}
};

template <class S>
constexpr bool kSketches = !__is_same(S, NoSketcher);

DIGEST_INLINE void add(Digest &sum, Digest term) {
  sum.low += term.low;
  sum.high += term.high;
}

DIGEST_INLINE Word load_word(Word address, int bytes_left) {
  if (bytes_left >= 8 && address % 4 == 0)
    return ((Global<unsigned>)address)[0] | (Word)((Global<unsigned>)address)[1] << 32;
  Word word = 0;
#pragma nounroll
  for (int i = 0; i < 8 && i < bytes_left; i++) word |= (Word)((Global<unsigned char>)address)[i] << 8 * i;
  return word;
}

DIGEST_INLINE Word first_bytes(Word word, int count) {
  return count >= 8 ? word : count > 0 ? word & ~(~0ULL << 8 * count) : 0;
}

template <class S>
constexpr unsigned kStride = kSketches<S> ? SKETCH_PERIOD : DIGEST_THREADS;

// Where a thread is in the chunk that lies `base` bytes into the region.
struct Cursor {
  Word base;
  unsigned index;  // Of its next vector.
  Word key;        // That vector's position key.
  Digest sum;
};

template <class S>
DIGEST_INLINE void advance(Cursor &at) {
  at.index += kStride<S>, at.key += 2 * kStride<S> * DIGEST_POSITION_STEP;
}

// Reads aligned vectors that the sketch covers whole, in batches without a branch. The speed of the pass is
// that of this loop, and every instruction in it counts.
template <unsigned kBatch, class S>
DIGEST_INLINE void read_quickly(S &sketcher, Cursor &at, unsigned count) {
#pragma nounroll
  while (at.index + (kBatch - 1) * kStride<S> < count && !sketcher.is_spoilt()) {
    Global<WordPair> vectors = (Global<WordPair>)(scratch.span.region.address + at.base) + at.index;
    WordPair loaded[kBatch];
#pragma unroll
    for (unsigned i = 0; i < kBatch; i++) loaded[i] = vectors[i * kStride<S>];
#pragma unroll
    for (unsigned i = 0; i < kBatch; i++) {
      add(at.sum, digest_word(loaded[i].x, at.key));
      add(at.sum, digest_word(loaded[i].y, at.key + DIGEST_POSITION_STEP));
      sketcher.add_unchecked(loaded[i], at.base / 16 + at.index);
      advance<S>(at);
    }
  }
}

template <class S>
DIGEST_INLINE void read_carefully(S &sketcher, Cursor &at, unsigned stop, unsigned floats_stop) {
#pragma nounroll
  for (; 16 * at.index < stop; advance<S>(at)) {
    Word address = scratch.span.region.address + at.base + 16 * at.index;
    int left = stop - 16 * at.index, floats_left = floats_stop - 16 * at.index;
    WordPair vector, floats;
    if (floats_left >= 16 && address % 16 == 0) {
      floats = vector = *(Global<WordPair>)address;
    } else {
      vector = {load_word(address, left), load_word(address + 8, left - 8)};
      floats = {first_bytes(vector.x, floats_left), first_bytes(vector.y, floats_left - 8)};
    }
    add(at.sum, digest_word(vector.x, at.key));
    if (left > 8) add(at.sum, digest_word(vector.y, at.key + DIGEST_POSITION_STEP));
    sketcher.add(floats, at.base / 16 + at.index, scratch.shares[thread_index()].counts);
  }
}

// Leaves the thread's share of the digest, and its counts, in `scratch.shares`. Unless it is `careful`, it
// does not look for NaN and Inf, and returns false once they have spoilt the sums.
template <class S>
DIGEST_INLINE bool read_span(S &sketcher, bool careful) {
  const Span &span = scratch.span;
  unsigned thread = thread_index(), behind = kSketches<S> ? span.remainder : 0;
  scratch.shares[thread] = {};
  if (thread >= kStride<S>) return true;
  Word base = chunk_start(span.region.size, span.first_chunk);
  unsigned index = (span.start - base) / 16 + thread - behind + (thread < behind ? kStride<S> : 0);
#pragma nounroll
  for (unsigned chunk = span.first_chunk; chunk <= span.last_chunk; chunk++) {
    Word end = chunk_start(span.region.size, chunk + 1),
         floats_size = kSketches<S> ? span.region.floats_size : end;
    unsigned length = end - base, stop = span.stop < end ? span.stop - base : length;
    unsigned floats_stop = floats_size >= base + stop ? stop : floats_size > base ? floats_size - base : 0;
    Cursor at = {base, index, digest_position_key(2 * index), {0, 0}};
    if (thread == 0 && span.start <= base) at.sum = digest_length(length);
    if (!careful && span.region.address % 16 == 0) {
      if constexpr (!kSketches<S>) read_quickly<8>(sketcher, at, floats_stop / 16);
      read_quickly<S::kBatch>(sketcher, at, floats_stop / 16);
      if (sketcher.is_spoilt()) return false;
    }
    read_carefully(sketcher, at, stop, floats_stop);
    add(scratch.shares[thread].digest, digest_weigh(at.sum, scratch.head.sums ? chunk : 0));
    index = at.index - length / 16, base = end;
    asm volatile("" : : : "memory");  // Or the compiler would hold all of `span` in registers.
  }
  return true;
}

// Adds to this thread's share those of 15 others, which lie `stride` apart.
template <bool kWithSketch>
DIGEST_INLINE void gather(unsigned stride) {
  Share *own = &scratch.shares[thread_index() - LEADER], sum = *own;
#pragma unroll
  for (unsigned i = 1; i < 16; i++) {
    const Share &other = own[i * stride];
    add(sum.digest, other.digest);
    if (!kWithSketch) continue;
    sum.squares += other.squares;
    sum.largest = other.largest > sum.largest ? other.largest : sum.largest;
    sum.counts += other.counts;
  }
  *own = sum;
}

// Leaves the block's share in the first. It must follow a `wait_for_block`.
template <bool kWithSketch>
DIGEST_INLINE void add_up_shares() {
  if (thread_index() - LEADER < GATHERERS) gather<kWithSketch>(GATHERERS);
  wait_for_block();
  if (thread_index() == LEADER) gather<kWithSketch>(1);
}

// Waits until all of the block's threads have read. The program's next kernel needs no more than that, so it
// can run beside the rest.
DIGEST_INLINE void finish_reading() {
  wait_for_block();
  if (scratch.ends_reading) let_next_kernel_start();
}

// Gives each of the first SKETCH_BUCKETS threads the block's sum for that bucket.
template <class Format, class... Arguments>
DIGEST_INLINE WideSum sketch_span(Arguments... arguments) {
  Sketcher<Format> sketcher(arguments...);
#pragma nounroll
  for (bool careful = false; !read_span(sketcher, careful); careful = true)
    sketcher = Sketcher<Format>(arguments...);
  unsigned thread = thread_index();
  double unit = sketcher.unit();
  scratch.shares[thread].squares = sketcher.squares * unit * unit;
  scratch.shares[thread].largest = sketcher.largest * unit;
  // A sum's place in this array leaves the same remainder as the indices of its elements.
  auto *sums = (typename Format::Sum *)scratch.lane_sums;
#pragma unroll
  for (unsigned lane = 0; lane < Format::kLanes; lane++)
    if (thread < SKETCH_PERIOD) sums[thread * Format::kLanes + lane] = sketcher.sums[lane];
  finish_reading();
  typename Format::Sum sum = {};
#pragma nounroll
  for (unsigned rest = thread; thread < SKETCH_BUCKETS && rest < SKETCH_PERIOD; rest += SKETCH_BUCKETS)
#pragma unroll
    for (unsigned i = 0; i < Format::kLanes; i++) sum += sums[i * SKETCH_PERIOD + rest];
  WideSum total = widened(sum);
  return {total.sum * unit, total.lost};
}

DIGEST_INLINE WideSum read_span_as(FloatFormat format) {
  switch (format) {
    case FLOAT_64: return sketch_span<Float64>();
    case FLOAT_32: return sketch_span<Float32>();
    case FLOAT_16: return sketch_span<Float16>();
    case FLOAT_BF16: return sketch_span<BFloat16>();
    case FLOAT_E4M3FN:
    case FLOAT_E5M2: return sketch_span<Float8>(format);
    case FLOAT_E4M3FNUZ:
    case FLOAT_E5M2FNUZ: return sketch_span<Float8Fnuz>(format);
    case FLOAT_NONE: break;
  }
  NoSketcher none;
  read_span(none, false);
  finish_reading();
  return {0, 0};
}

// For one thread. Returns whether its block was the last of the region.
DIGEST_INLINE bool count_block(RunningSum *sum, Word blocks) {
  return add_atomically(&sum->blocks_done, 1) == blocks - 1;
}

DIGEST_INLINE void add_digest(RunningSum *sum, Digest digest) {
  add_atomically(&sum->low, digest.low);
  add_atomically(&sum->high, digest.high);
}

// The count adds nothing, but so the digest cannot reach the host before the count is zero again.
DIGEST_INLINE Digest take_digest(RunningSum *sum, Word blocks) {
  return {exchange(&sum->low, 0), exchange(&sum->high, 0) + (exchange(&sum->blocks_done, 0) - blocks)};
}
DIGEST_INLINE double take(double *place) { return double_from_bits(exchange(place, 0)); }
DIGEST_INLINE Word count_in(Word counts, unsigned which) {
  return counts >> which * COUNT_BITS & ~(~0ULL << COUNT_BITS);
}

DIGEST_INLINE void store_digest(Digest *place, Digest digest) {
  store_for_host(&place->low, digest.low);
  store_for_host(&place->high, digest.high);
}

// Once a slot has landed, the host may give it to a job in another stream. So a block that has zeroed the
// slot's running sums releases them first. The only block of a small region has written nothing to release.
DIGEST_INLINE void deliver_digest(const JobHead &head, const Span &span) {
  add_up_shares<false>();
  if (thread_index() != LEADER) return;
  Share share = scratch.shares[0];
  if (head.sums && span.blocks > 1) {
    RunningSum *sum = &head.sums[span.region.slot];
    add_digest(sum, share.digest);
    order_memory();
    if (!count_block(sum, span.blocks)) return;
    acquire_sums();
    share.digest = take_digest(sum, span.blocks);
    release_to_host();
  }
  unsigned slot = span.region.slot + (head.sums ? 0 : block_index() - span.region.first_block);
  store_digest(&head.results[slot], share.digest);
  if (head.sums) flush_to_host();  // The host waits for the digests of chunks.
}

// Returns whether this block was the region's last.
DIGEST_INLINE bool add_to_region(const JobHead &head, const JobRegion &region, Word blocks,
                                 const Share &share, WideSum bucket) {
  unsigned thread = thread_index();
  RunningSketch *running = &head.running_sketches[region.slot];
  if (thread == LEADER) {
    add_digest(&head.sums[region.slot], share.digest);
    add_atomically(&running->sketch.squares, share.squares);
    raise_atomically(&running->sketch.largest, share.largest);
    for (unsigned i = 0; i < 3 && share.counts; i++)
      add_atomically(&running->sketch.nans + i, count_in(share.counts, i));
  }
  if (thread < SKETCH_BUCKETS) {
    double *sum = &running->sketch.sums[thread];
    if (region.format == FLOAT_64)
      add_atomically(&running->lost[thread], bucket.lost + add_atomically(sum, bucket.sum));
    else
      add_atomically(sum, bucket.sum);
  }
  if (thread <= LEADER) order_memory();
  wait_for_block();
  if (thread == LEADER) scratch.is_last = count_block(&head.sums[region.slot], blocks);
  wait_for_block();
  return scratch.is_last;
}

DIGEST_INLINE void deliver_digest_and_sketch(const JobHead &head, const Span &span, WideSum bucket) {
  add_up_shares<true>();
  const JobRegion &region = span.region;
  Share share = thread_index() == LEADER ? scratch.shares[0] : Share{};
  Word blocks = span.blocks;
  unsigned thread = thread_index();
  if ((blocks > 1 && !add_to_region(head, region, blocks, share, bucket)) || thread > LEADER) return;
  Word counts[3] = {count_in(share.counts, 0), count_in(share.counts, 1), count_in(share.counts, 2)};
  if (blocks > 1) {
    RunningSketch *running = &head.running_sketches[region.slot];
    acquire_sums();
    if (thread != LEADER) {
      bucket = {take(&running->sketch.sums[thread]), take(&running->lost[thread])};
    } else {
      share = {take_digest(&head.sums[region.slot], blocks), take(&running->sketch.squares),
               take(&running->sketch.largest)};
#pragma unroll
      for (unsigned i = 0; i < 3; i++) counts[i] = exchange(&running->sketch.nans + i, 0);
    }
    release_to_host();
  }
  Sketch *sketch = &head.sketches[region.slot];
  if (thread != LEADER) {
    store_for_host(&sketch->sums[thread], bits_of_double(bucket.sum + bucket.lost));
  } else {
    store_for_host(&sketch->squares, bits_of_double(share.squares));
    store_for_host(&sketch->largest, bits_of_double(share.largest));
#pragma unroll
    for (unsigned i = 0; i < 3; i++) store_for_host(&sketch->nans + i, counts[i]);
    store_digest(&head.results[region.slot], share.digest);
  }
  flush_to_host();
}

template <int kRegions>
struct Job {
  JobHead head;
  JobRegion regions[kRegions];
};

ONE_COPY void do_task() {
  const Span &span = scratch.span;
  WideSum bucket =
      read_span_as(span.start < span.region.floats_size ? (FloatFormat)span.region.format : FLOAT_NONE);
  if (span.region.format == FLOAT_NONE)
    deliver_digest(scratch.head, span);
  else
    deliver_digest_and_sketch(scratch.head, span, bucket);
}

// For part of the argument. With a plain copy, clang would first put all of the argument on the stack.
template <class T>
DIGEST_INLINE T copy_of(const T &part) {
  Word words[sizeof(T) / 8];
#pragma unroll
  for (unsigned i = 0; i < sizeof(T) / 8; i++) __builtin_memcpy(&words[i], (const Word *)&part + i, 8);
  return __builtin_bit_cast(T, words);
}

template <int kRegions>
DIGEST_INLINE Span span_of(unsigned job_block, const JobRegion (&regions)[kRegions], unsigned region_count,
                           unsigned bytes) {
  unsigned low = 0, high = region_count;
  while (high - low > 1) {
    unsigned middle = (low + high) / 2;
    if (regions[middle].first_block <= job_block)
      low = middle;
    else
      high = middle;
  }
  // Spans are counted from the region's end, as chunks are.
  Word size = regions[low].size, block = job_block - regions[low].first_block;
  Word blocks = block_count(size, bytes);
  Word padded = (size + 15) & ~15ULL, shortfall = -padded % CHUNK_BYTES;
  Word stop = padded - (blocks - 1 - block) * bytes, start = block ? stop - bytes : 0;
  unsigned first_chunk = (start + shortfall) / CHUNK_BYTES, last_chunk = (stop - 1 + shortfall) / CHUNK_BYTES;
  return {copy_of(regions[low]),
          start,
          stop,
          first_chunk,
          last_chunk,
          (unsigned)blocks,
          (unsigned)(start / 16 % SKETCH_PERIOD)};
}

template <int kRegions>
DIGEST_INLINE void run(const Job<kRegions> &job) {
  if (thread_index() == 0) {
    scratch.head = copy_of(job.head);
    scratch.ends_reading = false;
    scratch.span = span_of(block_index(), job.regions, job.head.region_count, job.head.span);
  }
  wait_for_block();
  do_task();
}

KERNEL hiptrace_digest_few(Job<FEW_REGIONS> job) { run(job); }
KERNEL hiptrace_digest_many(Job<MANY_REGIONS> job) { run(job); }

static __attribute__((shared)) union {
  JobPart part;
  Word words[PART_WORDS];
} stored;

KERNEL hiptrace_digest_stored(StoredJob job) {
  const JobPart &part = stored.part;
  unsigned block = block_index();
  if (thread_index() == 0) scratch.head = copy_of(job.head);
#pragma nounroll
  for (Word place = job.first_part;;) {
    if (thread_index() < PART_WORDS) stored.words[thread_index()] = ((Global<Word>)place)[thread_index()];
    wait_for_block();
#pragma nounroll
    for (; block < part.stop_block; block += job.grid) {
      if (thread_index() == 0) {
        scratch.span = span_of(block, part.regions, part.region_count, part.span);
        scratch.ends_reading = block + job.grid >= part.job_blocks;
      }
      wait_for_block();
      do_task();
      wait_for_block();
    }
    if (block >= part.job_blocks) return;
    place = part.next;
    wait_for_block();
  }
}

// A copy engine would do, but behind a kernel that waits it would hold up the program's own copies.
KERNEL hiptrace_fetch_parts(PartFetch fetch) {
  JobPart *part = &fetch.ring[(fetch.first + block_index()) % RING_PARTS];
  unsigned thread = thread_index();
  stored.words[thread] = load_from_host((Word *)part + thread);
  wait_for_block();
  exchange((Word *)stored.part.place + thread, stored.words[thread]);
  if (thread != 0) return;
  store_for_host(&part->place, 0);
  flush_to_host();
}
