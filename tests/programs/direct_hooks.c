// Starts the agent's native library without Frida, whose threads crash ThreadSanitizer. Preloaded, it takes
// the runtime's names for its own. tests/rig/sanitizers.py defines LINES from the agent's table.
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  void *real, *thunk;
} Hook;

void hiptrace_start(const char *socket_path, int restore_sigpipe);
void *hiptrace_add_runtime(const char *platform, const char *path);
const char *hiptrace_service_name(void *runtime, int service);
void hiptrace_provide_service(void *runtime, int service, void *function);
Hook *hiptrace_declare(void *runtime, const char *name, const char *action, const char *sources,
                       const char *item);

#define LAYOUT(...)
#define HOOK(name, ...)                                  \
  __attribute__((used)) static void *thunk_##name;       \
  __asm__(".pushsection .text\n.globl " #name "\n" #name \
          ":\n"                                          \
          "jmp *thunk_" #name "(%rip)\n.popsection");
LINES
#undef LAYOUT
#undef HOOK

#define LAYOUT(name, ...) hiptrace_declare(runtime, #name, __VA_ARGS__);
#define HOOK(name, ...)                                 \
  hook = hiptrace_declare(runtime, #name, __VA_ARGS__); \
  hook->real = dlsym(RTLD_NEXT, #name);                 \
  thunk_##name = hook->thunk;

__attribute__((constructor)) static void start(void) {
  char *socket_path = strdup(strchr(getenv("GATE_ADDRESS"), ':') + 1);
  strcpy(strrchr(socket_path, '/'), "/join");  // The recorder's socket lies beside the gate.
  hiptrace_start(socket_path, 0);
  void *runtime = hiptrace_add_runtime("hip", RUNTIME_PATH);
  const char *service;
  for (int i = 0; (service = hiptrace_service_name(runtime, i)); i++)
    hiptrace_provide_service(runtime, i, dlsym(RTLD_DEFAULT, service));
  Hook *hook;
  LINES
}
