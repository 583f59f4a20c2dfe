// The actions for graphs that are being built, by stream capture or by hand.
#include "actions/actions.h"
#include "base/lock.h"
#include "graphs/capturing.h"
#include "graphs/notes.h"
#include "graphs/topology.h"
#include "ops/postponed.h"

u64 on_begin_capture(Call *call) {
  postponed_flush();
  capturing_note_begin();  // First, so that no other thread looks at memory once the capture is open.
  u64 result = call_real(call);
  if ((int)result) capturing_note_end();
  return result;
}

u64 on_end_capture(Call *call) {
  enum { WRONG_THREAD = 908, UNMATCHED = 903 };  // After these errors the capture goes on.
  bool was_open = work_is_captured(call);
  u64 result = call_real(call);
  if (was_open && (int)result != WRONG_THREAD && (int)result != UNMATCHED && any_capture_is_open())
    capturing_note_end();
  return result;
}

u64 on_note_copy_node(Call *call) {
  u64 result = call_real(call);
  if ((int)result) return result;
  global_lock();
  note_set(call->field.out ? word_at((const void *)call->field.out) : call->field.node,
           note_create(&call->field));
  global_unlock();
  return result;
}

u64 on_forget_graph(Call *call) {
  global_lock();
  notes_forget_graph(call->runtime, call->field.graph);
  global_unlock();
  return call_real(call);
}

u64 on_forget_node(Call *call) {
  global_lock();
  if (call->field.node) notes_forget_graph(call->runtime, child_of(call->runtime, call->field.node));
  note_set(call->field.node, NULL);
  global_unlock();
  return call_real(call);
}

static u64 clone_into(Call *call, bool as_child) {
  u64 result = call_real(call);
  if ((int)result) return result;
  u64 made = word_at((const void *)call->field.out);
  global_lock();
  notes_clone_graph(call->runtime, call->field.graph, as_child ? child_of(call->runtime, made) : made);
  global_unlock();
  return result;
}

u64 on_clone_graph(Call *call) { return clone_into(call, false); }

u64 on_add_child_graph(Call *call) { return clone_into(call, true); }
