// Services of the operating system, used so that they cannot harm the program.
#pragma once

#include <sys/uio.h>

#include "base/base.h"

// Copies from an address that may not be the host's after all. Linux does the reading, so a bad address gives
// false and no crash. Where a sandbox forbids that system call, this is a plain memcpy.
bool read_safely(void *into, u64 address, size_t size);
bool write_safely(u64 address, const void *from, size_t size);  // Likewise.

// Reads several ranges, which are put end to end. But where that call is forbidden, it gives false.
bool gather_safely(void *into, size_t size, const struct iovec *ranges, size_t count);

bool is_readable(u64 address);  // False too if a sandbox forbids the question.

// The thread blocks all signals, so that it never takes one that was meant for the program.
bool start_thread(pthread_t *thread, void *(*run)(void *), void *argument);
