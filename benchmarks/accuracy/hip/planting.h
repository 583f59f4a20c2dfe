// Plants one fault in an application, and keeps a journal of what its ops write.
//
// hiptrace must get no hint of the fault, so the plan is no argument and no device variable. It lies in a
// mapped file at a fixed address, which kernels can read only because cpu-hsa runs them on the processor.
// journal.py writes the plan and reads the rest; its dtypes mirror the structs here.
//
// Kernels look at the plan only if built with -DPLANTABLE. So a faulty kernel's code differs from the good
// run's, as it would in life, and so does that of every innocent kernel.
#pragma once

#include <fcntl.h>
#include <hip/hip_runtime.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <type_traits>

namespace planting {

#ifdef PLANTABLE
constexpr bool kPlantable = true;
#else
constexpr bool kPlantable = false;
#endif

enum Fault : uint32_t { kNone, kScale, kElement, kTail, kShift, kScalar, kLost };
enum Role : uint32_t { kStore, kUpload, kMemset, kDownload };

struct Plan {
  Fault fault;
  uint32_t op;           // An index into State::ops.
  uint32_t first, last;  // The faulty calls of that op, from 1.
  uint32_t line;         // Which of a kernel's stores.
  uint32_t position;     // Which of the values that the line stores; for kTail, the first that is left out.
  double amount;         // A factor, or for kElement the value.
  uint32_t journal;      // Whether to keep one. That takes extra copies, so it is off while recording.
  uint32_t fired;
};

// A kernel, or a call such as hipMemcpy.
struct Op {
  char name[32];
  uint32_t id;
  uint32_t issued, started, entered;  // Calls by the host; launches whose first, and last, thread has begun.
  uint32_t in_graph, has_float_argument;
  hipStream_t stream;
  uint64_t stores;  // At the planned line, in the launch that is running.
  double previous;
};

struct Entry {
  uint32_t op, occurrence, line;
  Role role;
  uint64_t address;
  double ulp;  // Of 1; 0 for an integer.
  double before, after;
};

struct State {
  Plan plan;
  uint32_t op_count, entry_count;
  Op ops[32];
  Entry entries[1 << 22];
};

__host__ __device__ inline State &state() { return *reinterpret_cast<State *>(0x200000000000); }

inline void map_state(const char *path) {
  int file = path ? open(path, O_RDWR) : -1;
  int flags = MAP_FIXED_NOREPLACE | (path ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS);
  if ((path && ftruncate(file, sizeof(State))) ||
      mmap(&state(), sizeof(State), PROT_READ | PROT_WRITE, flags, file, 0) == MAP_FAILED) {
    perror("mapping the plan");
    exit(70);
  }
}

__host__ __device__ constexpr uint32_t id_of(const char *name) {
  uint32_t hash = 2166136261u;
  while (*name) hash = (hash ^ *name++) * 16777619u;
  return hash;
}

// The double that T holds, and back. 16-bit floats convert only through float.
template <class T>
using Wide = std::conditional_t<std::is_integral_v<T> || sizeof(T) == 8, double, float>;

template <class T>
__host__ __device__ constexpr double ulp_of() {
  if (std::is_integral_v<T>) return 0;
  return sizeof(T) == 8 ? 0x1p-52 : sizeof(T) == 4 ? 0x1p-23 : std::is_class_v<T> ? 0x1p-7 : 0x1p-10;
}

// One call of an op.
struct Call {
  uint32_t op, occurrence;

  __host__ __device__ bool has(Fault fault) const {
    const Plan &plan = state().plan;
    return plan.fault == fault && plan.op == op && plan.first <= occurrence && occurrence <= plan.last;
  }

  __host__ __device__ bool fires(Fault fault) const { return has(fault) && (state().plan.fired = 1); }

  // Does to the next value of an output what the plan says. False if it is to be left unwritten.
  __host__ __device__ bool spoil(double &value) const {
    const Plan &plan = state().plan;
    Op &counts = state().ops[op];
    uint64_t position = counts.stores++;
    double previous = position ? counts.previous : value;
    counts.previous = value;
    if (fires(kScale)) value *= plan.amount;
    if (fires(kShift)) value = previous;
    if (position == plan.position && fires(kElement)) value = plan.amount;
    return !(position >= plan.position && fires(kTail));
  }

  __host__ __device__ void note(Role role, uint32_t line, const void *place, double ulp, double before,
                                double after) const {
    if (!state().plan.journal) return;
    uint32_t next = __atomic_fetch_add(&state().entry_count, 1, __ATOMIC_RELAXED);
    state().entries[next] = {op, occurrence, line, role, uint64_t(place), ulp, before, after};
  }
};

inline Call next_call(const char *name) {
  State &s = state();
  uint32_t op = 0;
  while (op < s.op_count && s.ops[op].id != id_of(name)) ++op;
  if (op == s.op_count) {
    snprintf(s.ops[op].name, sizeof s.ops[op].name, "%s", name);
    s.ops[op].id = id_of(name);
    ++s.op_count;
  }
  return {op, ++s.ops[op].issued};
}

// Launches of a kernel are counted as they start. On several streams, that must happen in the host's order.
// Waiting through HIP would show in the recording.
inline void keep_order(Call call, hipStream_t stream) {
  volatile Op &op = state().ops[call.op];
  const Plan &plan = state().plan;
  bool matters = plan.journal || (plan.fault && plan.op == call.op);
  if (kPlantable && matters && op.stream != stream && !op.in_graph && plan.fault != kLost)
    while (op.entered + 1 < call.occurrence) sched_yield();
  op.stream = stream;
}

}  // namespace planting

// A kernel begins with `Output put;`, and then writes `put(x[i], v)` for `x[i] = v`.
class Output {
 public:
#ifdef PLANTABLE
  // cpu-hsa starts a launch's threads in order.
  __device__ explicit Output(uint32_t id = planting::id_of(__builtin_FUNCTION())) {
    planting::Op *ops = planting::state().ops;
    while (ops[call_.op].id != id) ++call_.op;
    planting::Op &op = ops[call_.op];
    uint32_t block = blockIdx.y * gridDim.x + blockIdx.x, thread = threadIdx.y * blockDim.x + threadIdx.x;
    if (!block && !thread) ++op.started, op.stores = 0;
    call_.occurrence = op.started;
    if (block + 1 == gridDim.x * gridDim.y && thread + 1 == blockDim.x * blockDim.y) ++op.entered;
  }
#endif

  template <class T, class Value>
  __device__ void operator()(T &place, Value value, int line = __builtin_LINE()) const {
    T stored = T(value);
    if (plant(place, stored, T(0), line)) place = stored;
  }

  __device__ void operator()(float2 &place, float2 value, int line = __builtin_LINE()) const {
    float *parts = reinterpret_cast<float *>(&place);
    (*this)(parts[0], value.x, line);
    (*this)(parts[1], value.y, line);
  }

  // atomicAdd
  template <class T>
  __device__ T add(T &place, T value, int line = __builtin_LINE()) const {
    return atomicAdd(&place, plant(place, value, place, line) ? value : T(0));
  }

 private:
#ifdef PLANTABLE
  template <class T>
  __device__ bool plant(const T &place, T &value, T base, int line) const {
    using Wide = planting::Wide<T>;
    const planting::Plan &plan = planting::state().plan;
    double wide = Wide(value), before = Wide(place);
    bool written = plan.op != call_.op || plan.line != line || call_.spoil(wide);
    value = T(Wide(wide));
    double after = written ? double(Wide(base)) + Wide(value) : before;
    call_.note(planting::kStore, line, &place, planting::ulp_of<T>(), before, after);
    return written;
  }

  planting::Call call_ = {};
#else
  template <class T>
  __device__ bool plant(const T &, T &, const T &, int) const {
    return true;
  }
#endif
};
