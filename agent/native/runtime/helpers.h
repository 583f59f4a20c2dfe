// Services that take more than a plain call, and work alike on both vendors.
#pragma once

#include "runtime/runtime.h"

int runtime_current_device(Runtime *runtime);
void *runtime_allocate_pinned(Runtime *runtime, size_t size);  // NULL if there is none.
int runtime_create_stream(Runtime *runtime, u64 *stream);      // A non-blocking one.
bool stream_is_non_blocking(Runtime *runtime, u64 stream);     // It does not wait for the null stream.
// Queues a memset of `size` bytes, in elements of 1, 2 or 4 bytes.
int runtime_set(Runtime *runtime, u64 address, u64 value, u64 element, u64 size, u64 stream);
// Reads a kernel's layout from a service that gives one parameter at a time.
bool runtime_read_layout(Runtime *runtime, Service service, u64 handle, Buffer *parameters);
