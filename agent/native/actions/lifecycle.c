#include "actions/lifecycle.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "actions/virtual.h"
#include "base/heap.h"
#include "base/lock.h"
#include "capture/contents.h"
#include "capture/extents.h"
#include "capture/loans.h"
#include "capture/sightings.h"
#include "capture/trust.h"
#include "capture/turn.h"
#include "capture/waiting.h"
#include "capture/workspace.h"
#include "code/interpreter.h"
#include "code/kernels.h"
#include "code/registry.h"
#include "code/stacks.h"
#include "frameworks/scopes.h"
#include "frameworks/views.h"
#include "graphs/branches.h"
#include "graphs/capturing.h"
#include "graphs/executables.h"
#include "graphs/notes.h"
#include "graphs/twins.h"
#include "memory/blocks.h"
#include "memory/pools.h"
#include "memory/tensors.h"
#include "ops/floats.h"
#include "ops/held.h"
#include "ops/sites.h"
#include "runtime/handlers.h"
#include "runtime/loaded.h"
#include "wire/channel.h"
#include "wire/pack.h"
#include "wire/session.h"

static __thread bool locked_for_fork;
static char recorder_socket[108];  // As long as `sun_path`. Empty after an attach.
static bool introduced;
static pid_t own_pid;
static int attach_file = -1;
static Buffer problems;  // Lines about hooks that could not be placed. Each session is told.

// Sends them all. The recorder drops those that it has already.
static void send_problems(void) {
  if (!problems.size) return;
  pack_chars(channel_question("problem", 1), problems.bytes, problems.size);
  channel_ask();
}

static void join_session(void) {
  heap_keep_reserve();
  session_begin();
  executables_reset();
  notes_reset();
  capturing_reset();
  branches_reset();
  kernels_reset();
  if (!any_op_exists() && !any_executable_exists()) kernels_free_all();
  sightings_note_wait();  // Unrecorded ops have run, so no digest of the last session still holds.
  blocks_reset();
  tensors_reset();
  scopes_reset();
  views_reset();
  runtimes_reset();
  sites_reset();
  contents_reset();
  floats_reset();
  pools_reset();
  extents_reset();
  stacks_reset();
  virtual_reset();
  waiting_reset();
  loans_reset();
  trust_reset();
  send_problems();
  session_mark_joined();
}

// If the channel could not be made, the recorder has heard of that and gives the warning itself. If the
// socket is gone, this process has outlived a recording that knows of it, and its stderr may have no reader.
static void introduce(void) {
  if (!channel_introduce(recorder_socket) && channel && errno != ENOENT)
    dprintf(STDERR_FILENO, "hiptrace: warning: process %d cannot reach the recorder; it goes on unrecorded\n",
            getpid());
}

bool join_if_recording(void) {
  if (!LOAD(introduced)) {
    global_lock();
    if (!introduced && *recorder_socket) introduce();
    STORE(introduced, true);
    global_unlock();
  }
  Channel *shared = LOAD(channel);
  if (!shared || LOAD(shared->state) != STATE_RECORDING) return false;
  if (!session_is_current(shared)) {
    interpreter_find();
    global_lock();
    if (channel_session_is_new()) join_session();
    global_unlock();
  }
  return true;
}

bool started_by_record(void) { return *recorder_socket; }

// With both locks held, no other thread is halfway through a change when the child's copy is made.
static void before_fork(void) {
  locked_for_fork = !global_lock_is_mine();
  if (locked_for_fork) global_lock();
  registry_lock();
}

static void after_fork(void) {
  registry_unlock();
  if (locked_for_fork) global_unlock();
}

// The loader calls an empty function for debuggers at each dlopen. Frida hooks it, and takes locks there that
// a thread may have held at the fork; the child would then hang. This makes the function empty again.
static void silence_loader_notifier(void) {
#if defined(__x86_64__)
  const uint8_t return_instruction = 0xc3;
#else
  const uint32_t return_instruction = 0xd65f03c0;
#endif
  int memory = open("/proc/self/mem", O_WRONLY | O_CLOEXEC);
  if (memory < 0) return;
  (void)!pwrite(memory, &return_instruction, sizeof return_instruction, (off_t)_r_debug.r_brk);
  close(memory);
}

// The child has none of the other threads, and joins the recorder as a process of its own.
static void in_forked_child(void) {
  after_fork();
  if (!locked_for_fork) return;  // The runtime forked inside one of our calls, and will exec.
  if (!*recorder_socket) silence_loader_notifier();  // An attach does not follow children.
  own_pid = getpid();
  channel_drop();
  if (attach_file >= 0) close(attach_file);
  attach_file = -1;
  introduced = false;
  session_forget();
  held_forget();
  handlers_forget();
  turn_forget();
  workspaces_forget();
  branches_forget();
  twins_forget();
}

EXPORTED void hiptrace_start(const char *socket_path, int restore_sigpipe) {
  if (restore_sigpipe) signal(SIGPIPE, SIG_DFL);  // Frida's sockets set it to be ignored.
  strncpy(recorder_socket, socket_path, sizeof recorder_socket - 1);
  own_pid = getpid();
  pthread_atfork(before_fork, after_fork, in_forked_child);
}

// For an attach. The file stays open, so that later ones find it and need no injection.
EXPORTED int hiptrace_open_channel(void) {
  global_lock();
  if (attach_file < 0 && !channel) attach_file = channel_create();
  global_unlock();
  return attach_file;
}

EXPORTED void hiptrace_report_problem(const char *text) {
  join_if_recording();  // With its hooks missing, the process might never join otherwise.
  global_lock();
  buffer_print(&problems, "%s\n", text);
  if (channel && !channel_session_is_new()) send_problems();
  global_unlock();
}

// The hooks of _exit and execve may run in a signal handler, so they take no lock. They may also run in a
// child of vfork, which shares our memory but must not speak for this process.
static void note_ending(u64 ending, int status) {
  if (!LOAD(channel) || getpid() != own_pid) return;
  channel->exit_status = status & 0xff;
  STORE(channel->ending, ending);
}

EXPORTED void (*hiptrace_real_exit)(int);
EXPORTED int (*hiptrace_real_execve)(const char *, char *const *, char *const *);

EXPORTED void hiptrace_exit(int status) {
  if (getpid() == own_pid) held_drain();
  note_ending(ENDING_EXIT, status);
  hiptrace_real_exit(status);
}

EXPORTED int hiptrace_execve(const char *path, char *const *arguments, char *const *environment) {
  if (getpid() == own_pid) held_drain();
  note_ending(ENDING_EXEC, 0);
  int result = hiptrace_real_execve(path, arguments, environment);
  note_ending(ENDING_NONE, 0);
  return result;
}
