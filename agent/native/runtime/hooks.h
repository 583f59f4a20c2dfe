// A hooked function, as its line in a hook table declares it.
#pragma once

#include "runtime/runtime.h"

typedef struct Hook {
  // script.js relies on the places of these two.
  void *real;        // It writes this: how to call the function without coming back here.
  void *thunk;       // It reads this, and sends the function's callers there.
  Runtime *runtime;  // NULL for a library that is no GPU runtime.
  const char *name;
  Signature signature;
  const struct Hook *item;  // If the call takes a list, the layout of its items.
  const struct Hook *next_layout;
} Hook;

// x86-64 and arm64 both pass integers and small structures in 8-byte slots, so one type fits all functions.
#define SLOTS(type)                                                                                       \
  type a, type b, type c, type d, type e, type f, type g, type h, type i, type j, type k, type l, type m, \
      type n, type o, type p
typedef u64 (*AnyFunction)(SLOTS(u64));

static inline u64 hook_forward(const Hook *hook, const u64 *a) {
  return ((AnyFunction)hook->real)(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11],
                                   a[12], a[13], a[14], a[15]);
}

// A layout is a line that hooks nothing. It describes a structure of the runtime's, as if a pointer to it
// were a call's only argument. A line with the action "service" is kept likewise, for its `real`.
void layout_add(Hook *layout);
const Hook *layout_named(const Runtime *runtime, const char *name);  // NULL if there is none.
void layout_decode(const Hook *layout, const void *structure, Fields *fields);
