// Writes the few MessagePack forms that the agent sends.
#pragma once

#include "base/buffer.h"

// A type code, then `number` as that many big-endian bytes.
static inline void pack_head(Buffer *out, unsigned char code, u64 number, int bytes) {
  unsigned char *place = buffer_extend(out, 1 + bytes);
  place[0] = code;
  for (int i = 0; i < bytes; i++) place[bytes - i] = number >> 8 * i;
}

static inline void pack_nil(Buffer *out) { pack_head(out, 0xc0, 0, 0); }
static inline void pack_array(Buffer *out, size_t count) { pack_head(out, 0xdd, count, 4); }
static inline void pack_chars_head(Buffer *out, size_t size) { pack_head(out, 0xdb, size, 4); }
static inline void pack_blob_head(Buffer *out, size_t size) { pack_head(out, 0xc6, size, 4); }

static inline void pack_int(Buffer *out, int64_t number) {
  if (number >= 0 && number < 128)
    pack_head(out, number, 0, 0);
  else if (number >= 0 && number <= UINT32_MAX)
    pack_head(out, 0xce, number, 4);
  else
    pack_head(out, 0xd3, number, 8);
}

static inline void pack_int_if(Buffer *out, bool present, int64_t number) {
  present ? pack_int(out, number) : pack_nil(out);
}

// NULL becomes nil, here and below.
static inline void pack_blob(Buffer *out, const void *bytes, size_t size) {
  bytes ? pack_blob_head(out, size) : pack_nil(out);
  if (bytes) buffer_add(out, bytes, size);
}

static inline void pack_chars(Buffer *out, const char *text, size_t size) {
  text ? pack_chars_head(out, size) : pack_nil(out);
  if (text) buffer_add(out, text, size);
}

#define MAX_NAME_BYTES 65536

static inline void pack_text(Buffer *out, const char *text) {
  pack_chars(out, text, text ? least(strlen(text), MAX_NAME_BYTES) : 0);
}
