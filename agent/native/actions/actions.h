// What a hook can do. Each line of a hook table in agent/hooks/ names one of these, and the function on_NAME
// carries it out. That does the work of the real call, once, and returns its result.
#pragma once

#include "ops/call.h"

// clang-format off
// These act only during a recording.
#define RECORDING_ACTIONS(X) \
  X(launch) X(launch_list) X(copy) X(copy_batch) X(memset) X(sync) X(query) \
  X(undecoded) X(begin_capture) X(end_capture) X(destroy_stream) \
  X(allocate) X(free) X(reserve) X(create_physical) X(multicast) X(map) X(unmap) X(grant_access) \
  X(export_memory) \
  X(load_module_file) X(load_module_image) X(get_function) X(get_variable) X(get_symbol) X(unload_module) \
  X(get_library_function) X(list_functions) \
  X(instantiate) X(launch_graph) X(update_exec) X(set_exec_node) \
  X(enable_node) X(forget_exec) \
  X(note_copy_node) X(forget_node) X(forget_graph) X(clone_graph) X(add_child_graph)
// These keep facts that must hold between recordings too.
#define RESIDENT_ACTIONS(X) \
  X(configure_call) X(setup_argument) X(launch_by_pointer) X(tensor) \
  X(destroy_context) X(release_device) X(destroy_exec) \
  X(register_binary) X(register_function) X(register_variable) X(register_managed) X(unregister_binary) \
  X(register_image) X(register_part) X(name_kernel) \
  X(create_texture) X(destroy_texture) X(create_surface) X(destroy_surface) X(create_queue) \
  X(push_range) X(pop_range) X(start_range) X(stop_range)
// These are after_NAME, and act during a recording once the real call has returned. That call runs as if it had no
// hook, since it may throw, and may call the runtime.
#define FOLLOWING_ACTIONS(X) X(make_tensor) X(view_tensor)
// These are before_NAME, and act before such a call.
#define PRECEDING_ACTIONS(X) X(mpi)
// These are amid_NAME, and act before a call that the runtime makes under its own locks, also within ours.
#define INNER_ACTIONS(X) X(freeze_executable)
// clang-format on

#define DECLARE_ACTION(name) u64 on_##name(Call *call);
RECORDING_ACTIONS(DECLARE_ACTION)
RESIDENT_ACTIONS(DECLARE_ACTION)
#define DECLARE_FOLLOWING(name) void after_##name(const Call *call);
FOLLOWING_ACTIONS(DECLARE_FOLLOWING)
DECLARE_FOLLOWING(start_pytorch)
#define DECLARE_PRECEDING(name) void before_##name(const Call *call);
PRECEDING_ACTIONS(DECLARE_PRECEDING)
#define DECLARE_INNER(name) void amid_##name(const Call *call);
INNER_ACTIONS(DECLARE_INNER)
