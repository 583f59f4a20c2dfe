// A hooked call, decoded into named fields as its line in agent/tables/ says.
#pragma once

#include "base/base.h"
#include "base/schema.h"

// clang-format off
#define ENDPOINT_FIELDS(X, endpoint) \
  X(endpoint) X(endpoint##_symbol) X(endpoint##_array) X(endpoint##_host) X(endpoint##_type) \
  X(endpoint##_x) X(endpoint##_y) X(endpoint##_z) X(endpoint##_pitch) X(endpoint##_rows)
#define FIELDS(X) \
  X(stream) X(blocking) X(per_thread) X(event) X(stop_event) X(launch_flags) X(hides_state) X(context) \
  X(handle) X(function) X(params) X(extra) X(shared) X(work_items) \
  X(grid_x) X(grid_y) X(grid_z) X(block_x) X(block_y) X(block_z) \
  ENDPOINT_FIELDS(X, dst) ENDPOINT_FIELDS(X, src) X(host_type) X(array_type) \
  X(width) X(height) X(depth) X(value) X(element) \
  X(out) X(out_size) X(address) X(size) X(offset) X(kind) X(list) X(count) X(stride) \
  X(module) X(name) X(graph) X(exec) X(node)
// clang-format on

#define DECLARE_FIELD(name) u64 name;
typedef struct {
  FIELDS(DECLARE_FIELD)
} Fields;

typedef struct Runtime Runtime;
typedef struct Kernel Kernel;
typedef struct Hook Hook;
typedef struct Placement Placement;

typedef struct {
  u64 graph, launch, node;
  const Placement *placement;  // If the graph runs in several streams...
  u64 launched_in;             // ...this is the program's.
} GraphPlace;

typedef struct {
  Fields field;
  const Hook *hook;
  Runtime *runtime;
  const u64 *arguments;
  const void *frame;  // Of the hook, on the program's stack.
  // For an op that is one of several in a call.
  Kernel *kernel;
  const char *packed_args;
  GraphPlace place;
  unsigned gaps;
} Call;

typedef struct {
  unsigned short field;
  unsigned char slot, bytes;  // The slot is an index into the arguments.
  FieldOrigin from;
  unsigned offset;  // Or the constant.
} FieldSource;

enum { ARGUMENT_SLOTS = 16 };

struct Hook {
  void *real;   // The script writes this...
  void *thunk;  // ...and reads this.
  Runtime *runtime;
  const char *name;
  u64 (*action)(Call *call);
  bool resident;  // It acts between recordings too.
  FieldSource *sources;
  size_t source_count;
  const Hook *item;  // The layout of the items of a list.
};

const Hook *layout_named(const Runtime *runtime, const char *name);
// Reads a structure by its layout in the table. Fields that the layout lacks are left alone.
void decode_structure(const Hook *layout, const void *structure, Fields *fields);

u64 call_real(const Call *call);
void hooks_ignore_thread(void);
