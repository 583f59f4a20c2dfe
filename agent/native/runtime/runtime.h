// A loaded GPU runtime, and what a vendor's back end must be able to say about it.
#pragma once

#include "base/buffer.h"
#include "runtime/fields.h"
#include "runtime/services.h"

typedef struct Runtime Runtime;

// The two vendors agree on these numbers. Stream 0 and STREAM_LEGACY are both the null stream.
enum { STREAM_LEGACY = 1, STREAM_PER_THREAD = 2, STREAM_NON_BLOCKING = 1, EVENT_WITHOUT_TIMING = 2 };
enum { STATUS_NOT_READY = 600 };

enum { STATUS_UNAVAILABLE = -1 };  // The runtime lacks that function, or the guard would not call it.
enum { MAX_DEVICES = 64 };         // The bits of `described_devices`.

typedef struct {
  u64 address, size;
  u64 host_address, device_address;  // Of its start, as each sees it. 0 if it cannot.
  MemoryKind kind;
  int device;
} MemoryFacts;

typedef struct {
  unsigned offset, size;
  bool pointer;        // The compiler says so. NVIDIA's does not.
  bool output;         // The signature declares a pointer to memory that is not const.
  bool may_be_handle;  // Its type may be that of NVIDIA's textures and surfaces.
  bool to_structs;     // It points to structs, which may hold pointers that digests do not follow.
} Parameter;

typedef struct {
  const char *symbol;
  bool by_handle;     // As opposed to a module's function.
  u64 module, alias;  // On CUDA, its module and its library.
  bool has_layout;    // Whether `parameters` is known.
  Buffer parameters;  // Of Parameter.
} KernelFacts;

// Laid out as a CUlaunchAttribute or a hipLaunchAttribute. The upper half of `id` is padding.
typedef struct {
  u64 id, value[8];
} LaunchAttribute;
enum { ATTRIBUTE_COOPERATIVE = 2, ATTRIBUTE_CLUSTER = 4 };

// Those of a kernel node that its launch must be given.
typedef struct {
  int attribute_count;
  LaunchAttribute attributes[2];
} NodeAttributes;

// Up to NODE_IS_EMPTY these are the vendors' numbers. An inert node writes nothing.
typedef enum {
  NODE_IS_KERNEL,
  NODE_IS_COPY,
  NODE_IS_MEMSET,
  NODE_IS_HOST,
  NODE_IS_CHILD,
  NODE_IS_EMPTY,
  NODE_IS_INERT,
  NODE_IS_OTHER
} NodeType;

// A kernel of ours, with one argument, as a node of a graph.
typedef struct {
  u64 function;
  unsigned blocks, threads;
  void **params;
} OwnNode;

// Of which graphs a clone with more nodes can be made, and run in their place.
typedef enum { EXTENSIBLE_NONE, EXTENSIBLE_CHAINS, EXTENSIBLE_ALL } Extensible;

// What differs between the vendors.
typedef struct {
  const char *name;
  unsigned pinned_flags;
  int wave_size_attribute, host_access_attribute, multiprocessors_attribute;
  bool on_hsa;
  bool odd_2d_memset_nodes;  // One with elements wider than a byte does not do what its parameters say.
  const char *(*error_name)(Runtime *, int status);
  void (*architecture)(Runtime *, int device, char *text, size_t size);
  // The current context, in which our own memory and modules live. On HIP it is the device plus 1. It is 0 if
  // the stream belongs to another or is not valid. Also gives the device.
  u64 (*context)(Runtime *, u64 stream, int *device);
  // False if the runtime does not know the address.
  bool (*describe_memory)(Runtime *, u64 address, MemoryFacts *);
  void (*describe_kernel)(Runtime *, u64 handle, bool may_be_function, KernelFacts *);
  int (*copy)(Runtime *, u64 dst, u64 src, u64 size, u64 stream);
  bool (*polls_copies_slowly)(const Runtime *);  // May be NULL.
  int (*list_edges)(Runtime *, u64 graph, u64 *from, u64 *to, void *data, size_t *count);
  int (*remove_edges)(Runtime *, u64 graph, u64 *from, u64 *to, void *data, size_t count);
  int (*add_node)(Runtime *, u64 graph, const Buffer *parents, const OwnNode *, u64 *node);
  // Adds an edge between two kernels, along which the second starts once the first lets it. May be NULL.
  bool (*add_early_edge)(Runtime *, u64 graph, u64 from, u64 to);
  Extensible (*extensible_graphs)(const Runtime *);
  NodeType (*node_type)(Runtime *, int number);
  bool (*node_attributes)(Runtime *, u64 node, NodeAttributes *);  // False if it cannot run alone.
  bool (*may_launch)(Runtime *, const Fields *, bool by_handle);   // Whether `launch` would work just now.
  int (*launch)(Runtime *, const Fields *, bool by_handle, void **params, const NodeAttributes *);
} Platform;

static inline NodeType node_type_of_number(int number) {
  if (number >= 0 && number <= NODE_IS_EMPTY) return (NodeType)number;
  return number > 0 && number <= 11 ? NODE_IS_INERT : NODE_IS_OTHER;  // Events, semaphores, allocations.
}

struct Runtime {
  const Platform *platform;
  const char *path;
  void *services[SERVICE_COUNT];
  int version;            // Known once it has been introduced.
  void *pin;              // A dlopen handle that keeps it loaded.
  u64 introduced_in;      // The generation in which the recorder was last told of it.
  u64 described_devices;  // One bit for each that the recorder has been told of.
  u64 unified_devices;    // Of those, the ones that can use ordinary host memory.
  Runtime *next;
};
