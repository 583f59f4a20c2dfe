#include "runtime/hip.h"

#include <stdio.h>

#include "runtime/guard.h"
#include "runtime/helpers.h"

// The runtime's headers are not needed to build this, so its numbers and structures are spelt out here.
enum { HIP_5_3 = 50300000, HIP_6 = 60000000, HIP_7_2 = 70200000 };
enum { PINNED_PORTABLE = 1, PINNED_MAPPED = 2, PINNED_COHERENT = 0x40000000 };
enum { COPY_BY_POINTERS = 4, MULTIPROCESSORS = 63, PAGEABLE_ACCESS = 65, WARP_SIZE = 87 };

static const char *error_name(Runtime *runtime, int status) {
  const char *(*name_of)(int) = runtime->services[ERROR_NAME];  // Leaves the last error alone.
  return name_of ? name_of(status) : NULL;
}

// hipDeviceProp_t changes between releases, so the architecture is found by its prefix, as in "gfx90a".
static void architecture(Runtime *runtime, int device, char *text, size_t size) {
  char properties[4096] = "";
  RUN(runtime, DEVICE_PROPERTIES, (u64)properties, device);
  const char *found = memmem(properties + 256, sizeof properties - 512, "gfx", 3);  // Past the device's name.
  snprintf(text, size, "%.255s", found ? found : "");
}

static u64 context(Runtime *runtime, u64 stream, int *device) {
  int current = 0;
  if (RUN(runtime, GET_DEVICE, AT(current))) return 0;
  int owner = stream > STREAM_PER_THREAD ? RUN(runtime, STREAM_OWNER, stream) : current;
  *device = owner < 0 ? current : owner;
  return owner == current ? current + 1 : 0;  // Nothing of ours may be queued in a stream that is not valid.
}

static bool describe_memory(Runtime *runtime, u64 address, MemoryFacts *facts) {
  struct {
    int type, device;
    u64 device_pointer, host_pointer;
    int managed, flags;
  } found = {0};
  if (ASK(runtime, POINTER_ATTRIBUTES, AT(found), address)) return false;
  int host = runtime->version < HIP_6 ? 0 : 1;  // hipMemoryTypeHost. HIP 6 gave 0 to unregistered memory.
  if (found.type < host) return false;
  facts->kind = found.managed ? MEMORY_MANAGED : found.type == host ? MEMORY_PINNED : MEMORY_DEVICE;
  facts->device = found.device;
  if (ASK(runtime, ADDRESS_RANGE, AT(facts->address), AT(facts->size), address)) return false;
  // For registered memory, the range is given as the device sees it.
  u64 offset = address - facts->address;
  if (offset >= facts->size) offset = found.device_pointer - facts->address;
  if (offset >= facts->size || facts->size >> 48) return false;  // Its answer may be a catch-all range.
  facts->address = address - offset;
  facts->device_address = found.device_pointer ? found.device_pointer - offset : 0;
  if (facts->kind != MEMORY_DEVICE)
    facts->host_address = (found.host_pointer ? found.host_pointer : address) - offset;
  return true;
}

static void describe_kernel(Runtime *runtime, u64 handle, bool may_be_function, KernelFacts *facts) {
  u64 function = handle;
  facts->symbol = runtime_text(runtime, HANDLE_NAME, handle);
  facts->by_handle = facts->symbol != NULL;
  if (facts->by_handle) {
    if (!runtime->services[FUNCTION_PARAMETER] || ASK(runtime, HANDLE_FUNCTION, AT(function), handle)) return;
  } else if (may_be_function) {
    facts->symbol = runtime_text(runtime, FUNCTION_NAME, handle);  // It does not check the handle.
  }
  if (facts->symbol)
    facts->has_layout = runtime_read_layout(runtime, FUNCTION_PARAMETER, function, &facts->parameters);
}

static int copy(Runtime *runtime, u64 dst, u64 src, u64 size, u64 stream) {
  return RUN(runtime, COPY, dst, src, size, COPY_BY_POINTERS, stream);
}

// HIP 5.2 answers hipStreamQuery by way of a barrier and another thread, which is slow. hipStreamSynchronize
// waits on the copy itself.
static bool polls_copies_slowly(const Runtime *runtime) { return runtime->version < HIP_5_3; }

static int list_edges(Runtime *runtime, u64 graph, u64 *from, u64 *to, void *data, size_t *count) {
  (void)data;
  return ASK(runtime, GRAPH_EDGES, graph, (u64)from, (u64)to, (u64)count);
}

static int remove_edges(Runtime *runtime, u64 graph, u64 *from, u64 *to, void *data, size_t count) {
  (void)data;
  return ASK(runtime, REMOVE_EDGES, graph, (u64)from, (u64)to, count);
}

static int add_node(Runtime *runtime, u64 graph, const Buffer *parents, const OwnNode *own, u64 *node) {
  struct {
    unsigned block[3];
    u64 extra, function;
    unsigned grid[3];
    void **params;
    unsigned shared;
  } launch = {{own->threads, 1, 1}, 0, own->function, {own->blocks, 1, 1}, own->params, 0};
  return ASK(runtime, ADD_KERNEL_NODE, (u64)node, graph, (u64)parents->bytes, COUNT(*parents, u64),
             AT(launch));
}

// HIP 5.2 adds no edge to a cloned node. Before 7.2, whether a branch shares the hardware queue of the
// launch's stream depends on which streams exist, so kernels that meet in one instance may hang in another.
static Extensible extensible_graphs(const Runtime *runtime) {
  return runtime->version < HIP_6     ? EXTENSIBLE_NONE
         : runtime->version < HIP_7_2 ? EXTENSIBLE_CHAINS
                                      : EXTENSIBLE_ALL;
}

// HIP 5.2 numbers the types from 1, and has three more for copies.
static NodeType node_type(Runtime *runtime, int number) {
  if (runtime->version < HIP_5_3) {
    if (number >= 9 && number <= 11) return NODE_IS_COPY;  // Plain, from a symbol, to a symbol.
    number--;
  }
  if (number == 12 || number == 13) return NODE_IS_COPY;  // From a symbol, to a symbol.
  return node_type_of_number(number);
}

// Our launch cannot be cooperative, so such a node cannot run alone.
static bool node_attributes(Runtime *runtime, u64 node, NodeAttributes *attributes) {
  (void)attributes;
  u64 value[16] = {0};
  return ASK(runtime, NODE_ATTRIBUTE, node, ATTRIBUTE_COOPERATIVE, (u64)value) || !(int)value[0];
}

// HIP 5.2 crashes if a module's function is launched in the per-thread stream.
static bool may_launch(Runtime *runtime, const Fields *f, bool by_handle) {
  return by_handle || f->stream != STREAM_PER_THREAD || runtime->version >= HIP_6;
}

static int launch(Runtime *runtime, const Fields *f, bool by_handle, void **params,
                  const NodeAttributes *attributes) {
  (void)attributes;
  if (by_handle)  // A dim3 by value takes two words.
    return RUN(runtime, LAUNCH_OTHER, f->function, f->grid_x | f->grid_y << 32, f->grid_z,
               f->block_x | f->block_y << 32, f->block_z, (u64)params, f->shared, f->stream);
  return RUN(runtime, LAUNCH_FUNCTION, f->function, f->grid_x, f->grid_y, f->grid_z, f->block_x, f->block_y,
             f->block_z, f->shared, f->stream, (u64)params, 0);
}

const Platform hip_platform = {
    .name = "hip",
    .pinned_flags = PINNED_PORTABLE | PINNED_MAPPED | PINNED_COHERENT,
    .wave_size_attribute = WARP_SIZE,
    .host_access_attribute = PAGEABLE_ACCESS,
    .multiprocessors_attribute = MULTIPROCESSORS,
    .on_hsa = true,
    .odd_2d_memset_nodes = true,
    .error_name = error_name,
    .architecture = architecture,
    .context = context,
    .describe_memory = describe_memory,
    .describe_kernel = describe_kernel,
    .copy = copy,
    .polls_copies_slowly = polls_copies_slowly,
    .list_edges = list_edges,
    .remove_edges = remove_edges,
    .add_node = add_node,
    .extensible_graphs = extensible_graphs,
    .node_type = node_type,
    .node_attributes = node_attributes,
    .may_launch = may_launch,
    .launch = launch,
};
