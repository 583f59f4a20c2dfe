// The types of the data in an allocation, as a framework declared them. A storage is the memory behind a
// tensor and all its views. Mostly it is the whole allocation, but an allocator that does not report to us
// puts many into one block. Needs the lock.
#pragma once

#include "base/buffer.h"

enum { MAX_RANK = 8 };
enum { TYPE_UNKNOWN = -1, SHAPE_UNKNOWN = -1 };

typedef struct {
  int type;  // The framework's number for it, or TYPE_UNKNOWN.
  int rank;  // Or SHAPE_UNKNOWN.
  int64_t shape[MAX_RANK], strides[MAX_RANK];
} Layout;

typedef struct {
  u64 address, size;  // The list is sorted by address.
  Layout layout;      // Of all of it. No type if its parts have several.
  u64 serial;         // As `memory_serial` gave it when the storage was made. 0 if that was not seen.
  bool used;          // By an op, or perhaps by the host. Until then it holds garbage.
  u64 owner;          // If it is a parameter of compiled code, the number of its module. Otherwise 0.
} Storage;

Storage *storage_at(const Buffer *storages, u64 address);        // NULL if there is none.
Storage *storage_put(Buffer *storages, const Storage *storage);  // In place of any overlap.

// Rises with each allocation and storage, which tells those that were made after some moment. Needs no lock.
u64 memory_serial(void);
u64 memory_next_serial(void);
