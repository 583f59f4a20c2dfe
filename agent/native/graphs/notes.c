#include "graphs/notes.h"

#include "base/heap.h"
#include "base/map.h"
#include "graphs/topology.h"
#include "runtime/guard.h"

static Map notes;

NodeNote *note_create(const Fields *copy) {
  NodeNote *note = allocate_zeroed(sizeof *note);
  note->has_copy = copy != NULL;
  if (copy) note->copy = *copy;
  return note;
}

void note_free(void *note) {
  if (!note) return;
  buffer_free(&((NodeNote *)note)->tensors);
  buffer_free(&((NodeNote *)note)->views);
  free(note);
}

const NodeNote *note_of(u64 node) { return (const NodeNote *)map_get(&notes, node); }

void note_set(u64 node, NodeNote *note) { note_free((void *)map_put(&notes, node, (u64)note)); }

// A note must not outlive its node: another could get the same handle, and be run as the note says.
void notes_forget_graph(Runtime *runtime, u64 graph) {
  Buffer nodes = {0};
  if (graph && notes.used) list_nodes(runtime, graph, &nodes);
  FOR_EACH (u64, node, nodes) {
    notes_forget_graph(runtime, child_of(runtime, *node));
    note_set(*node, NULL);
  }
  buffer_free(&nodes);
}

void notes_clone_graph(Runtime *runtime, u64 graph, u64 clone) {
  Buffer nodes = {0};
  notes_forget_graph(runtime, clone);
  if (graph && clone && notes.used) list_nodes(runtime, graph, &nodes);
  FOR_EACH (u64, node, nodes) {
    u64 twin = 0, child = child_of(runtime, *node);
    const NodeNote *note = note_of(*node);
    if ((!note && !child) || ASK(runtime, NODE_IN_CLONE, AT(twin), *node, clone)) continue;
    if (child) notes_clone_graph(runtime, child, child_of(runtime, twin));
    if (!note) continue;
    NodeNote *copy = duplicate(note, sizeof *note);
    copy->tensors = copy->views = (Buffer){0};
    buffer_add(&copy->views, note->views.bytes, note->views.size);
    buffer_add(&copy->tensors, note->tensors.bytes, note->tensors.size);
    note_set(twin, copy);
  }
  buffer_free(&nodes);
}

void notes_reset(void) { map_clear(&notes, note_free); }
