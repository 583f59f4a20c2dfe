// The constants that the native agent shares with Python. Do not edit: scripts/build-schema writes this file.
// clang-format off
#pragma once

// Table in model/schema.py
enum {
  TABLE_RUN = 0,
  TABLE_PROCESSES = 1,
  TABLE_KERNELS = 2,
  TABLE_FRAMES = 3,
  TABLE_STACKS = 4,
  TABLE_SITES = 5,
  TABLE_ALLOCATIONS = 6,
  TABLE_OPS = 7,
  TABLE_OPERANDS = 8,
  TABLE_CHUNKS = 9,
  TABLE_CHUNK_LISTS = 10,
  TABLE_SCOPES = 11,
  TABLE_VIEWS = 12,
  TABLE_SKETCHES = 13,
  TABLE_SWEEPS = 14,
};

// SENT_COLUMNS in model/schema.py
enum {
  COLUMNS_OF_RUN = 2,
  COLUMNS_OF_PROCESSES = 2,
  COLUMNS_OF_KERNELS = 10,
  COLUMNS_OF_FRAMES = 8,
  COLUMNS_OF_STACKS = 3,
  COLUMNS_OF_SITES = 18,
  COLUMNS_OF_ALLOCATIONS = 9,
  COLUMNS_OF_OPS = 13,
  COLUMNS_OF_OPERANDS = 14,
  COLUMNS_OF_CHUNKS = 2,
  COLUMNS_OF_CHUNK_LISTS = 2,
  COLUMNS_OF_SCOPES = 5,
  COLUMNS_OF_VIEWS = 7,
  COLUMNS_OF_SKETCHES = 7,
  COLUMNS_OF_SWEEPS = 9,
};

// IN_FLIGHT in agent/wire.py
enum {
  TABLE_IN_FLIGHT = 64,
  COLUMNS_OF_IN_FLIGHT = 2,
};

// OpKind in model/ops.py
typedef enum {
  OP_LAUNCH = 0,
  OP_COPY = 1,
  OP_MEMSET = 2,
  OP_ALLOCATE = 3,
  OP_FREE = 4,
  OP_SYNC = 5,
  OP_CALL = 6,
} OpKind;
#define OP_NAMES "launch", "copy", "memset", "allocate", "free", "sync", "call"

// Edge in model/ops.py
typedef enum {
  EDGE_NONE = 0,
  EDGE_BLOCKING = 1,
  EDGE_DEVICE_WAIT = 2,
  EDGE_STREAM_WAIT = 3,
  EDGE_EVENT_WAIT = 4,
  EDGE_WATCHDOG_QUERY = 5,
  EDGE_EVENT_RECORD = 6,
  EDGE_AFTER_EVENT = 7,
  EDGE_VALUE_WRITE = 8,
  EDGE_AFTER_VALUE = 9,
  EDGE_HOST_FUNCTION = 10,
  EDGE_HOST_ACCESS = 11,
  EDGE_UNKNOWN = 12,
} Edge;
#define EDGE_NAMES "blocking", "device wait", "stream wait", "event wait", "watchdog query", "event record", "after event", "value write", "after value", "host function", "host access", "unknown"

// MemoryKind in model/ops.py
typedef enum {
  MEMORY_DEVICE = 0,
  MEMORY_PINNED = 1,
  MEMORY_REGISTERED = 2,
  MEMORY_MANAGED = 3,
  MEMORY_POOLED = 4,
  MEMORY_VIRTUAL = 5,
  MEMORY_IMPORTED = 6,
  MEMORY_SYMBOL = 7,
  MEMORY_TENSOR = 8,
} MemoryKind;
#define MEMORY_NAMES "device", "pinned", "registered", "managed", "pooled", "virtual", "imported", "symbol", "tensor"

// Use in model/tensors.py
typedef enum {
  USE_NONE = 0,
  USE_INPUT = 1,
  USE_OUTPUT = 2,
  USE_IN_PLACE = 3,
  USE_SCRATCH = 4,
} Use;
#define USE_NAMES "input", "output", "in place", "scratch"

// Phase in model/scopes.py
enum {
  PHASE_NONE = 0,
  PHASE_FORWARD = 1,
  PHASE_BACKWARD = 2,
  PHASE_OPTIMIZER = 3,
};

// FORMATS in model/sketch.py
#define FLOAT_NAMES "float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"

// Role in model/ops.py
typedef enum {
  ROLE_REACHED = 0,
  ROLE_SOURCE = 1,
  ROLE_DESTINATION = 2,
  ROLE_SUBJECT = 3,
} Role;

// Gap in model/ops.py
enum {
  GAP_UNSELECTED = 1,
  GAP_UNDECODED = 2,
  GAP_IN_FLIGHT = 4,
  GAP_NOT_WAITED = 8,
  GAP_UNREADABLE = 16,
  GAP_CAPTURE_OPEN = 32,
  GAP_POINTER_LIMIT = 64,
  GAP_SIZE_LIMIT = 128,
  GAP_WHOLE_GRAPH = 256,
  GAP_OTHER_PITCH = 512,
  GAP_SURFACE = 1024,
  GAP_NO_CODE = 2048,
  GAP_DEFERRED = 4096,
};

// From model/ops.py
enum {
  LEAST_POOL_BYTES = 134217728,
};

// FieldOrigin in agent/hooks/lines.py
typedef enum {
  FROM_ARGUMENT = 0,
  FROM_POINTER = 1,
  FROM_CONSTANT = 2,
} FieldOrigin;

// BlindSpot in agent/session/blind_spots.py
typedef enum {
  BLIND_BEFORE_POINTER = 0,
  BLIND_FREED_TENSOR = 1,
  BLIND_HOST_MEMORY = 2,
  BLIND_TEXTURE = 3,
  BLIND_SURFACE = 4,
  BLIND_MULTICAST = 5,
  BLIND_STRUCTS = 6,
  BLIND_VARIABLES = 7,
  BLIND_NESTED_LAUNCH = 8,
  BLIND_UNFILLED = 9,
  BLIND_AMONG_DOUBLES = 10,
} BlindSpot;

// The rest is from agent/session/channel.py.

// What is captured
enum {
  CAPTURE_CALLS = 0,
  CAPTURE_DIGESTS = 1,
  CAPTURE_VALUES = 2,
};

// What fresh memory is filled with
enum {
  FILL_NONE = 0,
  FILL_ZERO = 1,
  FILL_NAN = 2,
};

// The state of a session
enum {
  STATE_IDLE = 0,
  STATE_RECORDING = 1,
  STATE_STOPPING = 2,
  STATE_ABANDONED = 3,
};

// How the agent saw its process end
enum {
  ENDING_NONE = 0,
  ENDING_EXIT = 1,
  ENDING_EXEC = 2,
};

// An order about a steered op
typedef enum {
  ORDER_DONE = 0,
  ORDER_READ = 1,
  ORDER_WRITE = 2,
} OrderKind;

// The layout of the shared memory
enum {
  CHANNEL_LAYOUT = 7,
  HEADER_BYTES = 4096,
  MAILBOX_BYTES = 1048576,
  RING_BYTES = 33554432,
  BATCH_ENDS = 33,
};

// The fields of its header, in order
#define HEADER_FIELDS(X) \
  X(layout) \
  X(state) \
  X(session) \
  X(process) \
  X(capture) \
  X(first_launch) \
  X(last_launch) \
  X(stop_after_window) \
  X(fill) \
  X(attached) \
  X(steered) \
  X(thorough) \
  X(tripwire_op) \
  X(tripwire_position) \
  X(wait_ns) \
  X(stall_ns) \
  X(recorder_pid) \
  X(heartbeat) \
  X(tail) \
  X(stored) \
  X(value_limit) \
  X(answered) \
  X(answer_size) \
  X(kernels_read) \
  X(accepted_session) \
  X(start) \
  X(head) \
  X(doorbell) \
  X(asked) \
  X(question_size) \
  X(unfinished_ops) \
  X(launches) \
  X(failed_calls) \
  X(waited) \
  X(waited_for_pool) \
  X(split_graphs) \
  X(unverified) \
  X(size_limited) \
  X(limited_launch) \
  X(ending) \
  X(exit_status) \
  X(batch_ends)
