// The actions that hand work to a stream.
#include "actions/actions.h"
#include "actions/lifecycle.h"
#include "base/heap.h"
#include "base/lock.h"
#include "capture/sightings.h"
#include "capture/waiting.h"
#include "frameworks/pytorch.h"
#include "graphs/branches.h"
#include "graphs/capturing.h"
#include "ops/ops.h"
#include "ops/postponed.h"
#include "ops/queries.h"
#include "ops/sites.h"
#include "runtime/helpers.h"
#include "runtime/hooks.h"
#include "runtime/loaded.h"
#include "wire/channel.h"

enum { MAX_BATCH = 65536, MAX_SETUP_BYTES = 4096 };

static u64 run_as_op(Call *call, OpKind kind) {
  Op *op = op_begin(call, kind);
  u64 result = op_leave_out(op) ? 0 : call_real(call);
  op_end(op, (int)result);
  return result;
}

static u64 submit(Call *call, OpKind kind) {
  pytorch_meet();
  return work_is_captured(call) ? capturing_add_node(call, kind) : run_as_op(call, kind);
}

u64 on_launch(Call *call) { return submit(call, OP_LAUNCH); }
u64 on_copy(Call *call) { return submit(call, OP_COPY); }
u64 on_memset(Call *call) { return submit(call, OP_MEMSET); }
u64 on_sync(Call *call) { return stream_is_capturing(call) ? call_real(call) : run_as_op(call, OP_SYNC); }

// A query that succeeds is as good as a wait. How often a program polls is a matter of luck, so only the
// first success since other work is an op.
u64 on_query(Call *call) {
  if (!call->field.event) postponed_flush();
  u64 result = call_real(call);
  if ((int)result) return result;
  int device = call->field.event ? 0 : runtime_current_device(call->runtime);
  global_lock();
  sightings_note_wait();
  bool is_news = queries_note_success(call, device);
  global_unlock();
  if (!is_news) return result;
  if (call->field.event && pytorch_is_watchdog_thread()) call->field.edge = EDGE_WATCHDOG_QUERY;
  op_end(op_begin(call, OP_SYNC), 0);
  return result;
}

u64 on_undecoded(Call *call) {
  call->gaps = GAP_UNDECODED;
  return submit(call, OP_CALL);
}

// Several ops that one call starts together.
static u64 run_batch(Call *call, OpKind kind, void (*decode_item)(const Call *, size_t, Fields *)) {
  size_t count = call->field.count;
  if (!count || count > MAX_BATCH) return on_undecoded(call);
  Call item = *call;
  decode_item(call, 0, &item.field);
  if (work_is_captured(&item)) return on_undecoded(&item);
  Op **ops = allocate_zeroed(count * sizeof(Op *));
  for (size_t i = 0; i < count; i++) {
    decode_item(call, i, &item.field);
    ops[i] = op_begin(&item, kind);
  }
  u64 result = call_real(call);
  for (size_t i = 0; i < count; i++) op_end(ops[i], (int)result);
  free(ops);
  return result;
}

static void decode_launch(const Call *call, size_t index, Fields *fields) {
  layout_decode(call->hook->item, (const char *)call->field.list + index * call->field.stride, fields);
}

u64 on_launch_list(Call *call) {
  return call->field.list ? run_batch(call, OP_LAUNCH, decode_launch) : on_undecoded(call);
}

static void decode_copy(const Call *call, size_t index, Fields *fields) {
  fields->dst = ((const u64 *)call->field.dst)[index];
  fields->src = ((const u64 *)call->field.src)[index];
  fields->width = ((const u64 *)call->field.width)[index];
}

// hipMemcpyAttributes and CUmemcpyAttributes.
typedef struct {
  int order, source[2], destination[2];
  unsigned flags;
} CopyAttributes;

// Two flags only choose an engine. The others make an item a swap, or have its address read from memory.
static bool only_copies(const Fields *f) {
  enum { OVERLAP_WITH_COMPUTE = 0x1, PREFER_COPY_ENGINE = 0x100 };
  const CopyAttributes *attributes = (const CopyAttributes *)f->attributes;
  for (u64 i = 0; attributes && i < least(f->attribute_count, f->count); i++)
    if (attributes[i].flags & ~(OVERLAP_WITH_COMPUTE | PREFER_COPY_ENGINE)) return false;
  return true;
}

u64 on_copy_batch(Call *call) {
  const Fields *f = &call->field;
  bool is_plain = f->dst && f->src && f->width && only_copies(f);
  return is_plain ? run_batch(call, OP_COPY, decode_copy) : on_undecoded(call);
}

// hipLaunchByPtr takes its shape and arguments from earlier calls on its thread. These can nest.
typedef struct Configuration {
  struct Configuration *outer;
  Fields field;
  char args[MAX_SETUP_BYTES];
} Configuration;

static __thread Configuration *configuration;

u64 on_configure_call(Call *call) {
  Configuration *fresh = allocate_zeroed(sizeof *fresh);
  fresh->outer = configuration;
  fresh->field = call->field;
  configuration = fresh;
  return call_real(call);
}

u64 on_setup_argument(Call *call) {
  const Fields *f = &call->field;
  if (configuration && f->address && f->size <= MAX_SETUP_BYTES && f->offset <= MAX_SETUP_BYTES - f->size)
    memcpy(configuration->args + f->offset, (const void *)f->address, f->size);
  return call_real(call);
}

u64 on_launch_by_pointer(Call *call) {
  Configuration *used = configuration;
  if (used) {
    configuration = used->outer;
    used->field.handle = call->field.handle;
    call->field = used->field;
    call->packed_args = used->args;
    call->field.size = MAX_SETUP_BYTES;
  }
  bool recording = join_if_recording();
  if (recording) runtime_introduce(call->runtime);
  u64 result = recording ? on_launch(call) : call_real(call);
  free(used);
  return result;
}

u64 on_destroy_stream(Call *call) {
  postponed_flush();
  global_lock();
  sites_forget_stream(call->field.stream);
  waiting_forget_stream(call->field.stream);
  branches_forget_stream(call->field.stream);
  global_unlock();
  return call_real(call);
}
