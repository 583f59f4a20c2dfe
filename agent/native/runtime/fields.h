// The arguments of any hooked call, under names that are the same for all calls and vendors. A call's line in
// its hook table says which argument fills which field. The other fields stay 0.
#pragma once

#include "base/base.h"
#include "base/schema.h"

// ops/transfers.c reads an endpoint, and ops/sites.c a grid and a block, as runs of words in this order.
// clang-format off
#define ENDPOINT_FIELDS(X, endpoint) \
  X(endpoint) X(endpoint##_symbol) X(endpoint##_array) X(endpoint##_host) X(endpoint##_type) \
  X(endpoint##_x) X(endpoint##_y) X(endpoint##_z) X(endpoint##_pitch) X(endpoint##_rows)
#define FIELDS(X) \
  X(stream) X(edge) X(blocking) X(per_thread) X(event) X(stop_event) X(launch_flags) X(hides_state) X(context) \
  X(handle) X(function) X(params) X(extra) X(shared) X(work_items) \
  X(cooperative) X(attributes) X(attribute_count) \
  X(grid_x) X(grid_y) X(grid_z) X(block_x) X(block_y) X(block_z) \
  ENDPOINT_FIELDS(X, dst) ENDPOINT_FIELDS(X, src) X(host_type) X(array_type) \
  X(width) X(height) X(depth) X(value) X(element) \
  X(out) X(out_size) X(address) X(size) X(offset) X(kind) X(list) X(count) X(stride) \
  X(module) X(in_library) X(name) X(graph) X(exec) X(node) \
  X(src_count) X(src_datatype) X(src_peer) X(dst_count) X(dst_datatype) X(dst_peer) X(open_mpi) \
  X(rooted) X(root) X(communicator) X(root_reads) X(root_writes)
// clang-format on

#define DECLARE_FIELD(name) u64 name;
typedef struct {
  FIELDS(DECLARE_FIELD)
} Fields;

typedef struct {
  unsigned short field;       // Its offset in Fields.
  unsigned char slot, bytes;  // The slot is an index into the arguments.
  FieldOrigin from;
  unsigned offset;  // Within the argument or what it points to. Or the constant itself.
} FieldSource;

// How to fill the fields from one function's arguments.
typedef struct {
  FieldSource *sources;
  size_t count;
} Signature;

enum { ARGUMENT_SLOTS = 16 };

// `text` is words of the form field:from:slot:offset:bytes. False if it is anything else.
bool signature_parse(Signature *signature, const char *text);

// Inline, since every hooked call runs it. Fields that the signature lacks are left alone.
static inline void signature_decode(const Signature *signature, const u64 *arguments, Fields *fields) {
  for (const FieldSource *source = signature->sources; source < signature->sources + signature->count;
       source++) {
    u64 value = source->offset;
    if (source->from != FROM_CONSTANT) {
      const char *base =
          source->from == FROM_POINTER ? (char *)arguments[source->slot] : (char *)&arguments[source->slot];
      value = 0;
      if (base)
        source->bytes == 4 ? memcpy(&value, base + source->offset, 4)
                           : memcpy(&value, base + source->offset, 8);
    }
    memcpy((char *)fields + source->field, &value, sizeof value);
  }
}
