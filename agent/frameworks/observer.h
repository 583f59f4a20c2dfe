// What observer.cpp tells the native agent about PyTorch's operators. It is plain C, so that the agent need
// know nothing of PyTorch's classes, whose layout changes with each release.
#ifndef HIPTRACE_OBSERVER_H
#define HIPTRACE_OBSERVER_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
  uint64_t address;                // Of its first element.
  uint64_t storage, storage_size;  // The memory that it is a view of.
  int type;                        // A c10::ScalarType. Saved models rely on these numbers, so they stay.
  int64_t rank;
  const int64_t *shape, *strides;  // Valid only during the call that passes them.
} ObservedTensor;

typedef enum {
  RANGE_OPERATOR,
  RANGE_NODE,    // One function of the backward pass, such as MmBackward0.
  RANGE_ENGINE,  // A node, and then the engine's own work of adding up the gradients that it gave.
} RangeKind;

typedef enum { ACCESS_READ, ACCESS_CHANGED, ACCESS_OUT } Access;  // As an operator's schema says.

// Each is called on the thread that runs the range. `range` only tells one open range from another.
typedef struct {
  // `name` lasts until `leave`. Returns whether the arguments are wanted.
  bool (*enter)(const void *range, RangeKind kind, const char *name);
  // `name` lasts for ever. Here and in `result`, NULL stands for a tensor that cannot be read, such as a
  // sparse one.
  void (*argument)(const ObservedTensor *tensor, const char *name, Access access);
  void (*result)(const void *range, const ObservedTensor *tensor);
  void (*leave)(const void *range);  // It may come for a range that was opened before the observer.
  // Autograd numbers its nodes within each thread. The first comes as a forward call is about to make that
  // node, and the second as the node runs.
  void (*node_made)(uint64_t thread, uint64_t number);
  void (*node_runs)(uint64_t thread, uint64_t number);
} Listener;

// Each costs the program more time than the one before.
typedef enum { DETAIL_NONE, DETAIL_OPERATORS, DETAIL_TENSORS } Detail;

// The observer's one export, `hiptrace_observe`. A range that is open still gets its `leave`. Not on two
// threads at once.
typedef void Observe(const Listener *listener, Detail detail);

#endif
