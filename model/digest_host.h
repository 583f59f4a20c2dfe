// The digest on the host.
#ifndef HIPTRACE_DIGEST_HOST_H
#define HIPTRACE_DIGEST_HOST_H

#include <stddef.h>

#include "digest.h"

#define EXPORTED __attribute__((visibility("default")))

EXPORTED Digest hiptrace_digest_chunk(const void *bytes, size_t size);
EXPORTED Digest hiptrace_digest_join(const Digest *chunks, size_t count);
EXPORTED Digest hiptrace_digest_region(const void *bytes, size_t size);

#endif
