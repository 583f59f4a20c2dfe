// The operators that are open on this thread, as the observer reports them.
#pragma once

#include "frameworks/layouts.h"

typedef struct {
  Strided tensor;
  const char *name;
  Access access;
} Argument;

typedef struct {
  const void *identity;
  RangeKind kind;
  const char *name;
  u64 serial;                         // `memory_serial` as it began.
  u64 invocation;                     // The same for all within one outermost operator. 0 outside any.
  size_t first_argument, first_made;  // In the thread's lists.
  bool has_ops;                       // Of its own, not only in the operators that it calls.
  bool has_unread_tensor;             // Among its arguments and results.
  Buffer by_storage;                  // An index of its arguments, once it has ops. See views.c.
  const void *python_frame;           // The newest as it began. Not for an operator.
} Range;

typedef struct {
  Buffer ranges;     // Of Range, outermost first.
  Buffer arguments;  // Of Argument.
  Buffer made;       // Of Allocation pointers, retained: what the operators made, and their ops then used.
  u64 generation;    // Of the session that `made` and `backward_module` belong to.
  // That of the latest node that has one. The node that adds a gradient to its parameter has none, but runs
  // straight after the one that gave that gradient.
  u64 backward_module;
} OpenRanges;

static inline bool range_is_built_in(const Range *operator) { return !strncmp(operator->name, "aten::", 6); }

// Whether memory that holds no tensor is a library's, such as the workspace of cuBLAS. PyTorch's own
// operators pass data only in their arguments and results, but a custom operator may keep real state there.
bool range_keeps_data_in_tensors(const Range *operator);

// Until the session ends, so that a program runs at its full speed after an attach. Needs the lock.
void ranges_listen(Observe *observe);

OpenRanges *ranges_open(void);                  // NULL if the thread has never had one.
Range *ranges_innermost(bool operator_wanted);  // Of an operator, or else of the backward pass. Or NULL.

// The innermost operator made it. If it turns out not to return it, it is marked as scratch. Needs the lock.
void ranges_note_made(Allocation *allocation);
