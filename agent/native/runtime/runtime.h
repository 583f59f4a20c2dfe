// One loaded GPU runtime, and how to call it without the program noticing.
#pragma once

#include "base/buffer.h"
#include "runtime/hooks.h"

// The functions that the agent calls itself: our name, HIP's and CUDA's. Those that differ in
// signature are used only by the back ends.
// clang-format off
#define SERVICES(X) \
  X(PEEK_ERROR, "hipPeekAtLastError", "") \
  X(CLEAR_ERROR, "hipGetLastError", "") \
  X(ERROR_NAME, "hipGetErrorName", "cuGetErrorName") \
  X(VERSION, "hipRuntimeGetVersion", "cuDriverGetVersion") \
  X(GET_DEVICE, "hipGetDevice", "cuCtxGetDevice") \
  X(SET_DEVICE, "hipSetDevice", "") \
  X(GET_CONTEXT, "", "cuCtxGetCurrent") \
  X(CONTEXT_STATE, "", "cuDevicePrimaryCtxGetState") \
  X(DEVICE_NAME, "hipDeviceGetName", "cuDeviceGetName") \
  X(DEVICE_ATTRIBUTE, "hipDeviceGetAttribute", "cuDeviceGetAttribute") \
  X(DEVICE_PROPERTIES, "hipGetDeviceProperties", "") \
  X(STREAM_OWNER, "hipGetStreamDeviceId", "cuStreamGetCtx") \
  X(STREAM_CREATE, "hipStreamCreateWithPriority", "cuStreamCreate") \
  X(STREAM_FLAGS, "hipStreamGetFlags", "cuStreamGetFlags") \
  X(STREAM_QUERY, "hipStreamQuery", "cuStreamQuery") \
  X(STREAM_SYNCHRONIZE, "hipStreamSynchronize", "") \
  X(STREAM_CALLBACK, "hipStreamAddCallback", "cuStreamAddCallback") \
  X(EVENT_CREATE, "hipEventCreateWithFlags", "cuEventCreate") \
  X(EVENT_DESTROY, "hipEventDestroy", "cuEventDestroy_v2") \
  X(EVENT_RECORD, "hipEventRecord", "cuEventRecord") \
  X(EVENT_WAIT, "hipStreamWaitEvent", "cuStreamWaitEvent") \
  X(IS_CAPTURING, "hipStreamIsCapturing", "cuStreamIsCapturing") \
  X(CAPTURE_INFO, "hipStreamGetCaptureInfo_v2", "cuStreamGetCaptureInfo_v2") \
  X(EXCHANGE_CAPTURE_MODE, "hipThreadExchangeStreamCaptureMode", "cuThreadExchangeStreamCaptureMode") \
  X(ALLOCATE, "hipMalloc", "cuMemAlloc_v2") \
  X(ALLOCATE_PINNED, "hipHostMalloc", "cuMemHostAlloc") \
  X(POINTER_ATTRIBUTES, "hipPointerGetAttributes", "cuPointerGetAttributes") \
  X(ADDRESS_RANGE, "hipMemGetAddressRange", "cuMemGetAddressRange_v2") \
  X(COPY, "hipMemcpyAsync", "cuMemcpyAsync") \
  X(SET_8, "hipMemsetD8Async", "cuMemsetD8Async") \
  X(SET_16, "hipMemsetD16Async", "cuMemsetD16Async") \
  X(SET_32, "hipMemsetD32Async", "cuMemsetD32Async") \
  X(SYMBOL_ADDRESS, "hipGetSymbolAddress", "") \
  X(SYMBOL_SIZE, "hipGetSymbolSize", "") \
  X(LOAD_MODULE, "hipModuleLoadData", "cuModuleLoadData") \
  X(GET_FUNCTION, "hipModuleGetFunction", "cuModuleGetFunction") \
  X(GET_VARIABLE, "hipModuleGetGlobal", "") \
  X(LAUNCH_FUNCTION, "hipModuleLaunchKernel", "cuLaunchKernel") \
  X(LAUNCH_OTHER, "hipLaunchKernel", "cuLaunchKernelEx") \
  X(FUNCTION_NAME, "hipKernelNameRef", "cuFuncGetName") \
  X(HANDLE_NAME, "hipKernelNameRefByPtr", "cuKernelGetName") \
  X(HANDLE_FUNCTION, "hipGetFuncBySymbol", "cuKernelGetFunction") \
  X(FUNCTION_PARAMETER, "hipKernelGetParamInfo", "cuFuncGetParamInfo") \
  X(HANDLE_PARAMETER, "", "cuKernelGetParamInfo") \
  X(FUNCTION_ATTRIBUTE, "", "cuFuncGetAttribute") \
  X(FUNCTION_MODULE, "", "cuFuncGetModule") \
  X(HANDLE_MODULE, "", "cuKernelGetLibrary") \
  X(GRAPH_NODES, "hipGraphGetNodes", "cuGraphGetNodes") \
  X(GRAPH_EDGES, "hipGraphGetEdges", "cuGraphGetEdges_v2") \
  X(NODE_TYPE, "hipGraphNodeGetType", "cuGraphNodeGetType") \
  X(NODE_IN_CLONE, "hipGraphNodeFindInClone", "cuGraphNodeFindInClone") \
  X(NODE_CHILD, "hipGraphChildGraphNodeGetGraph", "cuGraphChildGraphNodeGetGraph") \
  X(NODE_KERNEL, "hipGraphKernelNodeGetParams", "cuGraphKernelNodeGetParams_v2") \
  X(NODE_ATTRIBUTE, "hipGraphKernelNodeGetAttribute", "cuGraphKernelNodeGetAttribute") \
  X(NODE_COPY, "", "cuGraphMemcpyNodeGetParams") \
  X(NODE_MEMSET, "hipGraphMemsetNodeGetParams", "cuGraphMemsetNodeGetParams") \
  X(NODE_ALLOCATE, "hipGraphMemAllocNodeGetParams", "") \
  X(NODE_FREE, "hipGraphMemFreeNodeGetParams", "") \
  X(NODE_HOST, "hipGraphHostNodeGetParams", "cuGraphHostNodeGetParams")
// clang-format on

#define SERVICE_ID(id, hip, cuda) id,
typedef enum { SERVICES(SERVICE_ID) SERVICE_COUNT } Service;

enum { STREAM_LEGACY = 1, STREAM_PER_THREAD = 2, STREAM_NON_BLOCKING = 1, EVENT_WITHOUT_TIMING = 2 };
enum { STATUS_UNAVAILABLE = -1, STATUS_NOT_READY = 600, MAX_DEVICES = 64 };

typedef struct {
  u64 address, size;
  u64 host_address, device_address;  // Of its start, as each side sees it. 0 if that side cannot.
  MemoryKind kind;
  int device;
} MemoryFacts;

typedef struct {
  unsigned offset, size;
  bool pointer;
} Parameter;

typedef struct {
  const char *symbol;
  bool by_handle;     // As opposed to a module's function.
  u64 module, alias;  // On CUDA, its module and its library.
  bool has_layout;
  Buffer parameters;
} KernelFacts;

typedef struct {
  int attribute_count;
  struct {
    u64 id, value[8];
  } attributes[2];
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

// What differs between the vendors.
typedef struct {
  const char *name;
  unsigned pinned_flags;
  int wave_size_attribute;
  bool odd_2d_memset_nodes;  // One with elements wider than a byte does not do what its parameters say.
  const char *(*error_name)(Runtime *, int status);
  void (*architecture)(Runtime *, int device, char *text, size_t size);
  // Where our own memory and modules live. 0 if work on this stream cannot use the current one.
  u64 (*context)(Runtime *, u64 stream, int *device);
  bool (*describe_memory)(Runtime *, u64 address, MemoryFacts *);
  void (*describe_kernel)(Runtime *, u64 handle, bool may_be_function, KernelFacts *);
  int (*copy)(Runtime *, u64 dst, u64 src, u64 size, u64 stream);
  bool (*polls_copies_slowly)(const Runtime *);  // May be NULL.
  int (*list_edges)(Runtime *, u64 graph, u64 *from, u64 *to, void *data, size_t *count);
  NodeType (*node_type)(Runtime *, int number);
  bool (*node_attributes)(Runtime *, u64 node, NodeAttributes *);  // False if it cannot run alone.
  bool (*may_launch)(Runtime *, const Fields *, bool by_handle);   // By `launch`, as things stand.
  int (*launch)(Runtime *, const Fields *, bool by_handle, void **params, const NodeAttributes *);
} Platform;

static inline NodeType node_type_of_number(int number) {
  if (number >= 0 && number <= NODE_IS_EMPTY) return (NodeType)number;
  return number > 0 && number <= 11 ? NODE_IS_INERT : NODE_IS_OTHER;  // Events, semaphores, allocations.
}

extern const Platform hip_platform, cuda_platform;

struct Runtime {
  const Platform *platform;
  const char *path;
  void *services[SERVICE_COUNT];
  int version;
  void *pin;              // A dlopen handle that keeps it loaded.
  u64 introduced_in;      // A session's generation.
  u64 described_devices;  // One bit each.
  Runtime *next;
};

static inline int status_of(u64 result) { return (int)result; }

// Both return the runtime's status. ASK is for calls that are expected to fail now and then.
#define RUN(runtime, service, ...) status_of(runtime_call(runtime, service, (const u64[12]){__VA_ARGS__}))
#define ASK(runtime, service, ...) status_of(runtime_probe(runtime, service, (const u64[12]){__VA_ARGS__}))
#define AT(place) ((u64)(&(place)))
u64 runtime_call(Runtime *runtime, Service service, const u64 *arguments);
u64 runtime_probe(Runtime *runtime, Service service, const u64 *arguments);
const char *runtime_text(Runtime *runtime, Service service, u64 argument);

// Bracket a call whose error the program is meant to see. After a failure we make no more calls.
void program_call_begin(void);
void program_call_end(int status);
void runtime_leave(void);

void runtime_introduce(Runtime *runtime);
int runtime_current_device(Runtime *runtime);
void runtime_describe_device(Runtime *runtime, int device);  // Needs the session's lock.
void runtimes_reset(void);

int runtime_create_stream(Runtime *runtime, u64 *stream);
bool is_non_blocking(Runtime *runtime, u64 stream);
int runtime_set(Runtime *runtime, u64 address, u64 value, u64 element, u64 size, u64 stream);
// Reads a layout from a function that gives one parameter at a time.
bool runtime_read_layout(Runtime *runtime, Service service, u64 handle, Buffer *parameters);
