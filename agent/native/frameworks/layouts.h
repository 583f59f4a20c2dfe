// Notes the type and shape of each storage. That is all that is known of a tensor which no operator declares,
// such as one that Triton is given.
#pragma once

#include "../../frameworks/observer.h"
#include "memory/allocation.h"

// A tensor as it was at one moment.
typedef struct {
  u64 address, span;  // The bytes from its first element to the end of its last.
  u64 storage, storage_size;
  Layout layout;
} Strided;

#define UNKNOWN_LAYOUT ((Layout){.type = TYPE_UNKNOWN, .rank = SHAPE_UNKNOWN})

Strided strided_from(const ObservedTensor *tensor);
bool layout_is_contiguous(const Layout *layout);

// These need the lock.
Storage *layouts_storage_at(u64 address);  // NULL if none is known.
void layouts_note_new(const Strided *tensor);
bool layouts_see_new_tensors(void);  // Whether the hooks that call that have been seen to work.
void layouts_note_use(u64 address);
// `latest` says that the program now sees the storage this way, if the view covers all of it.
void layouts_note_view(const Strided *tensor, bool latest);
