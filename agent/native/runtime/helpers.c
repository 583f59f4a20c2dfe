#include "runtime/helpers.h"

#include "runtime/guard.h"

enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, MAX_PARAMETERS = 8192 };

int runtime_current_device(Runtime *runtime) {
  int device = 0;
  runtime->platform->context(runtime, 0, &device);
  return device;
}

void *runtime_allocate_pinned(Runtime *runtime, size_t size) {
  void *memory = NULL;
  return ASK(runtime, ALLOCATE_PINNED, AT(memory), size, runtime->platform->pinned_flags) ? NULL : memory;
}

static unsigned failed_streams;

// HIP 7.2 crashes if a new stream finds no pinned memory, so a sample is taken first. It is never freed,
// which would wait for the device. Callers try again after a failure, so the limit on those bounds the leak.
static bool has_room_for_stream(Runtime *runtime) {
  enum { SAMPLE_BYTES = 2 << 20, MAX_FAILED_STREAMS = 8 };
  return !runtime->platform->on_hsa ||
         (LOAD(failed_streams) < MAX_FAILED_STREAMS && runtime_allocate_pinned(runtime, SAMPLE_BYTES));
}

// HIP's streams share a few hardware queues for each priority, and kernels in one queue cannot wait for each
// other. Ours take the priority that programs use least. CUDA's function ignores the last argument.
int runtime_create_stream(Runtime *runtime, u64 *stream) {
  enum { LOW_PRIORITY = 1 };
  if (!has_room_for_stream(runtime)) return OUT_OF_MEMORY;
  int status = ASK(runtime, STREAM_CREATE, (u64)stream, STREAM_NON_BLOCKING, LOW_PRIORITY);
  if (status) __atomic_add_fetch(&failed_streams, 1, __ATOMIC_RELAXED);
  return status;
}

bool stream_is_non_blocking(Runtime *runtime, u64 stream) {
  unsigned flags = 0;
  return stream > STREAM_PER_THREAD && RUN(runtime, STREAM_FLAGS, stream, AT(flags)) == 0 &&
         flags & STREAM_NON_BLOCKING;
}

int runtime_set(Runtime *runtime, u64 address, u64 value, u64 element, u64 size, u64 stream) {
  return RUN(runtime,
             element == 4   ? SET_32
             : element == 2 ? SET_16
                            : SET_8,
             address, value, size / element, stream);
}

bool runtime_read_layout(Runtime *runtime, Service service, u64 handle, Buffer *parameters) {
  int status = 0;
  for (u64 index = 0; status == 0 && index < MAX_PARAMETERS; index++) {
    size_t offset = 0, size = 0;
    status = ASK(runtime, service, handle, index, AT(offset), AT(size));
    if (status == 0) *APPEND(*parameters, Parameter) = (Parameter){.offset = offset, .size = size};
  }
  return status == INVALID_VALUE;  // Past the last one.
}
