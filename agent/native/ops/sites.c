#include "ops/sites.h"

#include "base/map.h"
#include "code/stacks.h"
#include "runtime/helpers.h"
#include "wire/channel.h"
#include "wire/pack.h"
#include "wire/rows.h"
#include "wire/session.h"

enum { MAX_REMEMBERED = 1 << 16 };

// It is hashed as bytes, so it must have no padding.
typedef struct {
  u64 kind;
  const char *call;
  u64 kernel, stream, device, thread, grid[3], block[3], shared, stack, scope, edge;
} Site;

typedef struct {
  Map ids, older_ids;
  u64 last;
} Numbering;

static Numbering sites, streams, events;
static u64 thread_count;
static __thread u64 thread_number, thread_generation;

// To bound memory, a key is forgotten after very many others. If it comes again, it gets a new number.
static u64 number_of(Numbering *numbering, u64 key) {
  u64 id = map_get(&numbering->ids, key);
  if (id) return id;
  id = map_get(&numbering->older_ids, key) ?: ++numbering->last;
  if (numbering->ids.used > MAX_REMEMBERED) {
    map_clear(&numbering->older_ids, NULL);
    *numbering = (Numbering){.older_ids = numbering->ids, .last = numbering->last};
  }
  map_put(&numbering->ids, key, id);
  return id;
}

static u64 thread_id(void) {
  if (thread_generation != session_generation) thread_number = thread_count++;
  thread_generation = session_generation;
  return thread_number;
}

static u64 stream_id(u64 stream, int device) {
  if (stream <= STREAM_LEGACY) return 0;
  return number_of(&streams,
                   stream == STREAM_PER_THREAD ? hash_step(device, thread_id() + MAX_DEVICES) | 1 : stream);
}

u64 event_id(u64 event) { return number_of(&events, event); }

static void send_site(u64 id, const Site *site) {
  static const char *const kinds[] = {OP_NAMES}, *const edges[] = {NULL, EDGE_NAMES};
  PACK_ROW(SITES, pack_int(&outbox, channel->process), pack_int(&outbox, id),
           pack_text(&outbox, kinds[site->kind]), pack_text(&outbox, site->call),
           pack_int_if(&outbox, site->kernel, site->kernel), pack_int(&outbox, site->stream),
           pack_int(&outbox, site->device), pack_int(&outbox, site->thread), pack_int(&outbox, site->grid[0]),
           pack_int(&outbox, site->grid[1]), pack_int(&outbox, site->grid[2]),
           pack_int(&outbox, site->block[0]), pack_int(&outbox, site->block[1]),
           pack_int(&outbox, site->block[2]), pack_int(&outbox, site->shared),
           pack_int_if(&outbox, site->stack, site->stack), pack_int_if(&outbox, site->scope, site->scope),
           pack_text(&outbox, edges[site->edge]));
  rows_show_and_send();
}

u64 site_of(Op *op, const Call *call) {
  Site site = {.kind = op->kind, .call = call->hook->name, .device = op->device, .thread = thread_id()};
  u64 known_streams = streams.last, stream = call->place.awaited ? call->place.launched_in : op->stream;
  site.stream = stream_id(stream, op->device);
  op->lane = hash_step(site.stream, call->place.branch);
  if (site.stream > known_streams && op->context && stream_is_non_blocking(op->runtime, stream))
    op_add_detail(op, "non_blocking", 1);
  if (op->kind != OP_ALLOCATE && op->kind != OP_SYNC && !(op->kind == OP_FREE && op->blocking))
    site.stack = call->kept_stack ?: stack_of(call->frame);
  site.scope = op->scope.id;
  site.edge = op->edge;
  if (op->kind == OP_LAUNCH) {
    site.kernel = op->kernel->id;
    site.shared = call->field.shared;
    memcpy(site.grid, &call->field.grid_x, sizeof site.grid);
    memcpy(site.block, &call->field.block_x, sizeof site.block);
    for (int i = 0; i < 3 && call->field.work_items; i++)
      site.grid[i] = (site.grid[i] + site.block[i] - 1) / most(site.block[i], 1);
  }
  u64 last = sites.last, id = number_of(&sites, hiptrace_digest_chunk(&site, sizeof site).high | 1);
  if (id > last) send_site(id, &site);
  return id;
}

void sites_forget_stream(u64 stream) {
  map_put(&streams.ids, stream, 0);
  map_put(&streams.older_ids, stream, 0);
}

void sites_reset(void) {
  Numbering *all[] = {&sites, &streams, &events};
  for (size_t i = 0; i < LENGTH(all); i++) {
    map_clear(&all[i]->ids, NULL);
    map_clear(&all[i]->older_ids, NULL);
    all[i]->last = 0;
  }
  thread_count = 0;
}
