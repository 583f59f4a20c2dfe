#include "wire/rows.h"

#include "actions/session.h"
#include "wire/pack.h"

static const char *const op_kinds[] = {OP_NAMES};
static const char *const memory_kinds[] = {MEMORY_NAMES};

static Buffer out;

static void start_row(int table, size_t columns) {
  pack_int(&out, table);
  pack_array(&out, columns);
}

static void start_keyed_row(int table, size_t columns, u64 id) {
  start_row(table, columns);
  pack_int(&out, channel->process);
  pack_int(&out, id);
}

static void flush(const void *payload, size_t size) {
  channel_write(&out, payload, size);
  out.size = 0;
}

void send_site(u64 id, const Site *site) {
  start_keyed_row(TABLE_SITES, COLUMNS_OF_SITES, id);
  pack_text(&out, op_kinds[site->kind]);
  pack_text(&out, site->call);
  pack_int_if(&out, site->kernel, site->kernel);
  pack_int(&out, site->stream);
  pack_int(&out, site->device);
  pack_int(&out, site->thread);
  for (int i = 0; i < 3; i++) pack_int(&out, site->grid[i]);
  for (int i = 0; i < 3; i++) pack_int(&out, site->block[i]);
  pack_int(&out, site->shared);
  pack_int_if(&out, site->stack, site->stack);
  flush(NULL, 0);
}

void send_allocation(const Allocation *allocation) {
  start_keyed_row(TABLE_ALLOCATIONS, COLUMNS_OF_ALLOCATIONS, allocation->id);
  pack_int(&out, allocation->facts.address);
  pack_int(&out, allocation->facts.size);
  pack_text(&out, memory_kinds[allocation->facts.kind]);
  pack_int(&out, allocation->facts.device);
  pack_text(&out, allocation->name);
  pack_int_if(&out, !allocation->older_than_recording, allocation->born);
  flush(NULL, 0);
}

static void pack_digest(bool known, const Digest *digest) {
  pack_blob(&out, known ? digest : NULL, sizeof *digest);
}

static void pack_operand(const Op *op, const Operand *operand) {
  start_keyed_row(TABLE_OPERANDS, COLUMNS_OF_OPERANDS, op->number);
  pack_int(&out, operand - ITEMS(op->operands, Operand));
  pack_chars(&out, op->paths.bytes + operand->path, operand->path_size);
  pack_int(&out, operand->role);
  const Allocation *allocation = operand->allocation;
  pack_int_if(&out, allocation, allocation ? allocation->id : 0);
  pack_int(&out, allocation ? operand->address - allocation->facts.address : 0);
  pack_int(&out, operand->size);
  pack_int_if(&out, operand->parent >= 0, operand->parent);
  pack_int_if(&out, operand->held_at >= 0, operand->held_at);
  for (Moment moment = BEFORE; moment <= AFTER; moment++)
    pack_digest(operand->known[moment] && !op->status, &operand->digest[moment]);
  pack_digest(operand->written_outside, &operand->outside);
}

static void pack_op(const Op *op, bool in_flight) {
  start_keyed_row(TABLE_OPS, COLUMNS_OF_OPS, op->number);
  pack_int(&out, op->site);
  pack_int(&out, op->launch);
  pack_int(&out, op->occurrence);
  pack_int_if(&out, !in_flight, op->status);
  pack_int(&out, op->gaps | (in_flight ? GAP_IN_FLIGHT : 0));
  pack_int(&out, op->start - session_started);
  pack_int(&out, op->duration);
  pack_blob(&out, op->has_args ? op->args.bytes : NULL, op->args.size);
  if (op->detail.size) {  // Each member starts with a comma.
    pack_head(&out, 0xdb, op->detail.size + 1, 4);
    buffer_add_text(&out, "{");
    buffer_add(&out, op->detail.bytes + 1, op->detail.size - 1);
    buffer_add_text(&out, "}");
  } else {
    pack_nil(&out);
  }
  pack_chars(&out, op->marker.size ? op->marker.bytes : NULL, op->marker.size);
  FOR_EACH (Operand, operand, op->operands) pack_operand(op, operand);
}

// An op is first sent as it is entered, wrapped so that the collector need open it only if the
// process dies before the final rows follow.
void send_op(const Op *op, bool in_flight) {
  if (op->generation != session_generation) return;
  FOR_EACH (Operand, operand, op->operands)
    if (operand->allocation) memory_id(operand->allocation);
  if (in_flight) {
    start_row(TABLE_IN_FLIGHT, COLUMNS_OF_IN_FLIGHT);
    pack_int(&out, op->number);
    pack_blob_head(&out, 0);
  }
  size_t start = out.size;
  pack_op(op, in_flight);
  uint32_t big_endian_size = __builtin_bswap32(out.size - start);
  if (in_flight) memcpy(out.bytes + start - 4, &big_endian_size, 4);
  flush(NULL, 0);
}

static void send_content(int table, Digest digest, const void *bytes, size_t size) {
  start_row(table, 2);
  pack_digest(true, &digest);
  pack_blob_head(&out, size);
  flush(bytes, size);
}

void send_chunk(Digest digest, const void *bytes, size_t size) {
  send_content(TABLE_CHUNKS, digest, bytes, size);
}

void send_chunk_list(Digest digest, const Digest *chunks, size_t count) {
  send_content(TABLE_CHUNK_LISTS, digest, chunks, count * sizeof *chunks);
}
