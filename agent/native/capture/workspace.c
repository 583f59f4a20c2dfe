#include "capture/workspace.h"

#include "base/clock.h"
#include "base/heap.h"
#include "base/lock.h"
#include "capture/waiting.h"
#include "memory/blocks.h"
#include "runtime/guard.h"
#include "runtime/helpers.h"
#include "runtime/loaded.h"
#include "wire/channel.h"
#include "wire/pack.h"
#include "wire/session.h"

enum { MAX_STAGINGS = 8 };  // An abandoned one is never freed, so this bounds the leak.
enum {                      // In both kinds of memory, the sketches follow the digests.
  SUMS_BYTES = QUEUED_SLOTS * sizeof(RunningSum) + SKETCH_SLOTS * sizeof(RunningSketch),
  RESULTS_BYTES = (QUEUED_SLOTS + CHUNK_SLOTS) * sizeof(Digest) + SKETCH_SLOTS * sizeof(Sketch)
};

// They outlast recordings, and are never freed: freeing would wait for the whole device.
static Workspace *workspaces;

// Pinned memory serves every device, so an op in another context than the current one can use it.
static Workspace *workspace_of(Op *op) {
  if (op->workspace) return op->workspace;
  Workspace *workspace = workspaces;
  while (workspace && (workspace->runtime != op->runtime || workspace->context != op->context))
    workspace = workspace->next;
  if (!workspace) {
    workspace = allocate_zeroed(sizeof *workspace);
    *workspace =
        (Workspace){.next = workspaces, .runtime = op->runtime, .context = op->context, .device = op->device};
    workspaces = workspace;
  }
  return op->workspace = workspace;
}

char *workspace_staging(Op *op) {
  global_lock();
  Workspace *workspace = workspace_of(op);
  if (!workspace->staging && workspace->stagings_made < MAX_STAGINGS) {
    workspace->staging = runtime_allocate_pinned(op->runtime, STAGING_BYTES);
    workspace->stagings_made += workspace->staging != NULL;
    blocks_exclude_own(workspace->staging, STAGING_BYTES);
  }
  global_unlock();
  return workspace->staging;
}

void workspace_abandon_staging(Op *op) { op->workspace->staging = NULL; }

static u64 stream_of(Workspace *workspace) {
  if (!workspace->stream && workspace->context) runtime_create_stream(workspace->runtime, &workspace->stream);
  return workspace->stream;
}

u64 workspace_stream(Op *op) {
  global_lock();
  u64 stream = stream_of(workspace_of(op));
  global_unlock();
  return stream;
}

bool workspace_stream_is_moving(Op *op) {
  global_lock();
  Workspace *workspace = workspace_of(op);
  u64 stream = stream_of(workspace), patience = workspace->stream_was_late ? 0 : channel->wait_ns;
  if (stream && !workspace->scratch && !ASK(op->runtime, ALLOCATE, AT(workspace->scratch), sizeof(u64)))
    blocks_exclude_own(workspace->scratch, sizeof(u64));
  u64 scratch = (u64)workspace->scratch;
  global_unlock();
  if (!scratch || waiting_for_stream(op->runtime, stream, patience)) return false;
  bool moving = !runtime_set(op->runtime, scratch, 0, 1, sizeof(u64), stream) &&
                !waiting_for_stream(op->runtime, stream, channel->wait_ns);
  global_lock();
  workspace->stream_was_late = !moving;
  global_unlock();
  return moving;
}

static bool find_kernels(Runtime *runtime, u64 module, u64 *kernels) {
  static const char *const names[OWN_KERNELS] = {"hiptrace_digest_few", "hiptrace_digest_many",
                                                 "hiptrace_digest_stored", "hiptrace_fetch_parts"};
  for (int i = 0; i < OWN_KERNELS; i++)
    if (ASK(runtime, GET_FUNCTION, AT(kernels[i]), module, (u64)names[i])) return false;
  return true;
}

// Each session tries again after a failure, so what an earlier try made is used. Takes over the image.
static bool install(Workspace *workspace, char *image, u64 *kernels) {
  Runtime *runtime = workspace->runtime;
  u64 module = workspace->module, stream = workspace->stream;
  // The runtime may keep using an image that it has loaded.
  if (module || !stream || ASK(runtime, LOAD_MODULE, AT(module), (u64)image))
    free(image);
  else
    workspace->module = module;
  if (!stream || !workspace->results || !workspace->module || !find_kernels(runtime, module, kernels) ||
      (!workspace->sums && ASK(runtime, ALLOCATE, AT(workspace->sums), SUMS_BYTES)) ||
      runtime_set(runtime, (u64)workspace->sums, 0, 1, SUMS_BYTES, stream) ||
      waiting_for_stream(runtime, stream, channel->wait_ns))
    return false;
  int multiprocessors = 0;
  ASK(runtime, DEVICE_ATTRIBUTE, AT(multiprocessors), runtime->platform->multiprocessors_attribute,
      workspace->device);
  workspace->resident_blocks = most(multiprocessors, 1) * BLOCKS_PER_MULTIPROCESSOR;
  workspace->sketches = (Sketch *)(workspace->results + QUEUED_SLOTS + CHUNK_SLOTS);
  workspace->running_sketches = (RunningSketch *)(workspace->sums + QUEUED_SLOTS);
  workspace->slot_users = allocate_zeroed(QUEUED_SLOTS * sizeof *workspace->slot_users);
  for (unsigned slot = QUEUED_SLOTS - 1; slot > 0; slot--) workspace_free_slot(workspace, slot);
  return true;
}

// Loading a module can wait for running kernels, and those may wait for another thread's next call. So this
// lets go of the lock meanwhile.
static void load_kernel(Op *op, Workspace *workspace) {
  workspace->asked_in = session_generation;
  runtime_describe_device(op->runtime, op->device);
  pack_int(channel_question("digest_kernel", 1), op->device);
  Answer answer = channel_ask();
  size_t size;
  char *image = answer_copy(&answer, &size);
  if (!size) return free(image);
  u64 kernels[OWN_KERNELS] = {0};
  bool had_sums = workspace->sums;
  workspace->loading = true;
  if (!workspace->results) {
    workspace->results = runtime_allocate_pinned(op->runtime, RESULTS_BYTES);
    blocks_exclude_own(workspace->results, RESULTS_BYTES);
  }
  stream_of(workspace);
  global_unlock();
  bool installed = install(workspace, image, kernels);
  global_lock();
  workspace->loading = false;
  if (!had_sums) blocks_exclude_own(workspace->sums, SUMS_BYTES);
  if (installed) {
    memcpy(workspace->kernels, kernels, sizeof kernels);
  } else {
    pack_text(channel_question("host_digests", 1), "the digest kernel could not be loaded");
    channel_ask();
  }
}

bool workspace_can_digest(Op *op) {
  if (!op->context || !op->runtime->platform->may_launch(op->runtime, &(Fields){.stream = op->stream}, false))
    return false;
  global_lock();
  Workspace *workspace = workspace_of(op);
  for (Pacer pacer = {0}; workspace->loading && pacer.waited < channel->wait_ns;) pace_unlocked(&pacer);
  if (!workspace->kernels[0] && !workspace->loading && workspace->asked_in != session_generation &&
      !waiting_anything_stuck())
    load_kernel(op, workspace);
  bool can = workspace->kernels[0];
  global_unlock();
  return can;
}

bool workspace_can_read(const Op *op, const Operand *operand) {
  const Block *block = operand->block;
  if (!block || !block->base.facts.device_address || LOAD(block->off_limits)) return false;
  return block->base.facts.device == op->device || block->base.facts.kind == MEMORY_MANAGED;
}

size_t workspace_digest(const Op *op, const JobRegion *regions, size_t count, bool by_chunk) {
  if (op->gathered) {
    buffer_add(op->gathered, regions, count * sizeof *regions);
    return count;
  }
  const Workspace *workspace = op->workspace;
  struct {
    JobHead head;
    JobRegion regions[MANY_REGIONS];
  } job;
  size_t done = 0;
  while (done < count) {
    size_t batch = least(count - done, MANY_REGIONS);
    u64 bytes = 0, blocks = 0;
    for (size_t i = 0; i < batch; i++) bytes += regions[done + i].size;
    job.head = workspace_job_head(workspace);
    if (by_chunk) job.head.sums = NULL;
    job.head.region_count = batch;
    job.head.span = by_chunk ? CHUNK_BYTES : span_for(bytes, batch, workspace->resident_blocks);
    for (size_t i = 0; i < batch; i++) {
      job.regions[i] = regions[done + i];
      job.regions[i].first_block = blocks;
      blocks += block_count(job.regions[i].size, job.head.span);
    }
    void *params[] = {&job};
    u64 kernel = workspace->kernels[batch > FEW_REGIONS ? DIGEST_MANY : DIGEST_FEW];
    if (RUN(op->runtime, LAUNCH_FUNCTION, kernel, blocks, 1, 1, DIGEST_THREADS, 1, 1, 0, op->stream,
            (u64)params, 0))
      break;
    done += batch;
  }
  return done;
}

bool workspace_is_current(const Workspace *workspace) {
  int device = 0;
  return workspace->runtime->platform->context(workspace->runtime, 0, &device) == workspace->context;
}

void workspace_make_current(const Workspace *workspace) {
  RUN(workspace->runtime, SET_DEVICE, workspace->device);
  RUN(workspace->runtime, SET_CONTEXT, workspace->context);
}

void workspaces_forget(void) {
  workspaces = NULL;
  blocks_forget_own();
}
