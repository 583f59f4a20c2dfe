// One hooked call, on its way through an action.
#pragma once

#include "capture/op.h"
#include "runtime/hooks.h"

enum { MAX_BRANCHES = 16 };  // How many streams a graph may be spread over.

// Where an op stands in a graph launch. The numbers count from 1, and are 0 outside a graph.
typedef struct {
  u64 graph, launch, node;
  u64 launched_in;  // The program's stream.
  // If the graph runs in several streams: the node's branch, and for each of MAX_BRANCHES the node there that
  // it waited for, or 0. Otherwise `awaited` is NULL.
  unsigned branch;
  const unsigned *awaited;
} GraphPlace;

typedef struct {
  Fields field;
  const Hook *hook;
  Runtime *runtime;
  const u64 *arguments;
  const void *frame;    // Of the hook, on the program's stack.
  int *program_errno;   // What the program is to find in errno, whatever our own calls leave there.
  unsigned gaps;        // That its op starts with.
  bool orders_nothing;  // Otherwise an OP_CALL may have waited for anything.
  // For a launch whose kernel or arguments came in earlier calls, as in a graph.
  Kernel *kernel;
  const char *packed_args;
  GraphPlace place;
  // For a node whose graph makes the digests: where they are made, and the regions to digest before it.
  Workspace *workspace;
  Buffer *gathered;
  u64 kept_stack;  // For a captured node: that of the call that made it. Otherwise 0.
  // For a node that was captured from a framework's call: what that said then. Otherwise NULL.
  const Scope *kept_scope;
  const Buffer *kept_views;
} Call;

// Makes the call that the program asked for. Not with the lock.
u64 call_real(const Call *call);

// These bracket calls that we make in its place.
void program_call_begin(void);
void program_call_end(int status);
