#include "runtime/cuda.h"

#include <stdio.h>

#include "runtime/guard.h"
#include "runtime/helpers.h"

// The driver's headers are not needed to build this, so its numbers and structures are spelt out here.
enum { PINNED_PORTABLE = 1, PINNED_MAPPED = 2 };
enum {
  WARP_SIZE = 10,
  MULTIPROCESSORS = 16,
  CAPABILITY_MAJOR = 75,
  CAPABILITY_MINOR = 76,
  PAGEABLE_ACCESS = 88
};
enum { ATTRIBUTE_DEVICE_UPDATABLE = 13 };

static const char *error_name(Runtime *runtime, int status) {
  int (*name_of)(int, const char **) = runtime->services[ERROR_NAME];
  const char *name = NULL;
  if (name_of) name_of(status, &name);
  return name;
}

static void architecture(Runtime *runtime, int device, char *text, size_t size) {
  int major = 0, minor = 0;
  RUN(runtime, DEVICE_ATTRIBUTE, AT(major), CAPABILITY_MAJOR, device);
  RUN(runtime, DEVICE_ATTRIBUTE, AT(minor), CAPABILITY_MINOR, device);
  snprintf(text, size, "sm_%d%d", major, minor);
}

static u64 context(Runtime *runtime, u64 stream, int *device) {
  u64 current = 0, owner = 0;
  if (RUN(runtime, GET_CONTEXT, AT(current)) || RUN(runtime, GET_DEVICE, AT(*device))) return 0;
  if (stream <= STREAM_PER_THREAD) return current;
  return RUN(runtime, STREAM_OWNER, stream, AT(owner)) == 0 && owner == current ? current : 0;
}

static bool describe_memory(Runtime *runtime, u64 address, MemoryFacts *facts) {
  enum { TYPE = 2, DEVICE_POINTER, HOST_POINTER, MANAGED = 8, ORDINAL, START = 11, SIZE, MAPPED };
  enum { MAPPING_SIZE = 18, MAPPING_START, TYPE_HOST = 1 };
  const int wanted[] = {TYPE,  DEVICE_POINTER, HOST_POINTER, MANAGED,      ORDINAL,
                        START, SIZE,           MAPPED,       MAPPING_SIZE, MAPPING_START};
  u64 found[MAPPING_START + 1] = {0}, *places[LENGTH(wanted)];
  for (size_t i = 0; i < LENGTH(wanted); i++) places[i] = &found[wanted[i]];
  if (RUN(runtime, POINTER_ATTRIBUTES, LENGTH(wanted), (u64)wanted, (u64)places, address)) return false;
  if (!found[TYPE] || !found[MAPPED] || address - found[START] >= found[SIZE]) return false;
  facts->kind = found[MANAGED] ? MEMORY_MANAGED : found[TYPE] == TYPE_HOST ? MEMORY_PINNED : MEMORY_DEVICE;
  facts->device = (int)found[ORDINAL];
  facts->address = found[START];
  facts->size = found[SIZE];
  // The range of virtual memory is its whole reservation, of which only parts are mapped.
  if (facts->kind == MEMORY_DEVICE && found[MAPPING_SIZE] < found[SIZE] &&
      address - found[MAPPING_START] < found[MAPPING_SIZE]) {
    facts->kind = MEMORY_VIRTUAL;
    facts->address = found[MAPPING_START];
    facts->size = found[MAPPING_SIZE];
  }
  u64 offset = address - facts->address;
  facts->device_address = found[DEVICE_POINTER] ? found[DEVICE_POINTER] - offset : 0;
  if (facts->kind == MEMORY_MANAGED || facts->kind == MEMORY_PINNED)
    facts->host_address = (found[HOST_POINTER] ? found[HOST_POINTER] : address) - offset;
  return true;
}

// A launch takes either a CUfunction or a CUkernel.
static void describe_kernel(Runtime *runtime, u64 handle, bool may_be_function, KernelFacts *facts) {
  (void)may_be_function;
  u64 function = handle;
  if (RUN(runtime, FUNCTION_NAME, AT(facts->symbol), handle)) {
    if (RUN(runtime, HANDLE_NAME, AT(facts->symbol), handle)) return;
    facts->by_handle = true;
    RUN(runtime, HANDLE_MODULE, AT(facts->alias), handle);
    if (RUN(runtime, HANDLE_FUNCTION, AT(function), handle)) function = 0;
  }
  if (function) RUN(runtime, FUNCTION_MODULE, AT(facts->module), function);
  facts->has_layout = runtime_read_layout(runtime, facts->by_handle ? HANDLE_PARAMETER : FUNCTION_PARAMETER,
                                          handle, &facts->parameters);
}

static int copy(Runtime *runtime, u64 dst, u64 src, u64 size, u64 stream) {
  return RUN(runtime, COPY, dst, src, size, stream);
}

static int list_edges(Runtime *runtime, u64 graph, u64 *from, u64 *to, void *data, size_t *count) {
  return ASK(runtime, GRAPH_EDGES, graph, (u64)from, (u64)to, (u64)data, (u64)count);
}

static int remove_edges(Runtime *runtime, u64 graph, u64 *from, u64 *to, void *data, size_t count) {
  return ASK(runtime, REMOVE_EDGES, graph, (u64)from, (u64)to, (u64)data, count);
}

static int add_node(Runtime *runtime, u64 graph, const Buffer *parents, const OwnNode *own, u64 *node) {
  struct {
    u64 function;
    unsigned grid[3], block[3], shared;
    void **params;
    u64 extra, handle, context;
  } launch = {own->function, {own->blocks, 1, 1}, {own->threads, 1, 1}, .params = own->params};
  return ASK(runtime, ADD_KERNEL_NODE, (u64)node, graph, (u64)parents->bytes, COUNT(*parents, u64),
             AT(launch));
}

static bool add_early_edge(Runtime *runtime, u64 graph, u64 from, u64 to) {
  enum { PROGRAMMATIC = 1, FIRST_CAPABLE = 9 };
  struct {
    unsigned char from_port, to_port, type, reserved[5];
  } edge = {.from_port = PROGRAMMATIC, .type = PROGRAMMATIC};
  int major = 0;
  RUN(runtime, DEVICE_ATTRIBUTE, AT(major), CAPABILITY_MAJOR, runtime_current_device(runtime));
  return major >= FIRST_CAPABLE && ASK(runtime, ADD_TYPED_EDGES, graph, AT(from), AT(to), AT(edge), 1) == 0;
}

static Extensible extensible_graphs(const Runtime *runtime) {
  (void)runtime;
  return EXTENSIBLE_ALL;
}

static NodeType node_type(Runtime *runtime, int number) {
  (void)runtime;
  return node_type_of_number(number);
}

// Only the kept attributes change what a kernel computes; the others are hints. A node that the device can
// update may no longer match our copy, so it cannot run alone.
static bool node_attributes(Runtime *runtime, u64 node, NodeAttributes *out) {
  const int kept[LENGTH(out->attributes)] = {ATTRIBUTE_COOPERATIVE, ATTRIBUTE_CLUSTER};
  for (size_t i = 0; i < LENGTH(kept); i++) {
    u64 *value = out->attributes[out->attribute_count].value;
    if (RUN(runtime, NODE_ATTRIBUTE, node, kept[i], (u64)value) == 0 && (int)value[0])
      out->attributes[out->attribute_count++].id = kept[i];
  }
  u64 updatable[8] = {0};
  return RUN(runtime, NODE_ATTRIBUTE, node, ATTRIBUTE_DEVICE_UPDATABLE, (u64)updatable) || !(int)updatable[0];
}

// A program may lower a function's limit after a graph has taken a launch that needs more.
static bool may_launch(Runtime *runtime, const Fields *f, bool by_handle) {
  enum { MAX_DYNAMIC_SHARED = 8 };
  u64 function = f->function;
  int limit = 0;
  if (!f->shared || (by_handle && RUN(runtime, HANDLE_FUNCTION, AT(function), f->function))) return true;
  return RUN(runtime, FUNCTION_ATTRIBUTE, AT(limit), MAX_DYNAMIC_SHARED, function) || f->shared <= (u64)limit;
}

static int launch(Runtime *runtime, const Fields *f, bool by_handle, void **params,
                  const NodeAttributes *attributes) {
  (void)by_handle;
  struct {
    unsigned grid[3], block[3], shared;
    u64 stream;
    const void *attributes;
    unsigned attribute_count;
  } config = {{f->grid_x, f->grid_y, f->grid_z},
              {f->block_x, f->block_y, f->block_z},
              f->shared,
              f->stream,
              attributes->attributes,
              attributes->attribute_count};
  return RUN(runtime, LAUNCH_OTHER, AT(config), f->function, (u64)params, 0);
}

const Platform cuda_platform = {
    .name = "cuda",
    .pinned_flags = PINNED_PORTABLE | PINNED_MAPPED,
    .wave_size_attribute = WARP_SIZE,
    .host_access_attribute = PAGEABLE_ACCESS,
    .multiprocessors_attribute = MULTIPROCESSORS,
    .error_name = error_name,
    .architecture = architecture,
    .context = context,
    .describe_memory = describe_memory,
    .describe_kernel = describe_kernel,
    .copy = copy,
    .list_edges = list_edges,
    .remove_edges = remove_edges,
    .add_node = add_node,
    .add_early_edge = add_early_edge,
    .extensible_graphs = extensible_graphs,
    .node_type = node_type,
    .node_attributes = node_attributes,
    .may_launch = may_launch,
    .launch = launch,
};
