// The action for code that goes past the runtime, straight to HSA, as OpenMP's offloading does.
#include <errno.h>
#include <link.h>
#include <stdio.h>

#include "actions/actions.h"
#include "actions/lifecycle.h"

typedef struct {
  u64 address;
  char name[128];  // Of the file that holds it. Empty if none does.
} Caller;

static int name_caller(struct dl_phdr_info *file, size_t size, void *data) {
  (void)size;
  Caller *caller = data;
  for (const ElfW(Phdr) *part = file->dlpi_phdr; part < file->dlpi_phdr + file->dlpi_phnum; part++) {
    if (part->p_type != PT_LOAD || caller->address - file->dlpi_addr - part->p_vaddr >= part->p_memsz)
      continue;
    const char *path = *file->dlpi_name ? file->dlpi_name : program_invocation_name,
               *slash = strrchr(path, '/');
    snprintf(caller->name, sizeof caller->name, "%s", slash ? slash + 1 : path);
    return 1;
  }
  return 0;
}

// HIP makes its queues under locks of its own. So for HIP this takes neither our lock nor, as dladdr would,
// the one that the loader holds while constructors run.
u64 on_create_queue(Call *call) {
  static bool reported;
  Caller caller = {((const u64 *)call->frame)[1], ""};  // The return address.
  dl_iterate_phdr(name_caller, &caller);
  u64 result = call_real(call);
  if ((int)result || !*caller.name || strstr(caller.name, "amdhip64") ||
      strstr(caller.name, "hsa-runtime64") || __atomic_exchange_n(&reported, true, __ATOMIC_RELAXED))
    return result;
  char problem[256];
  snprintf(problem, sizeof problem,
           "%s made an HSA queue of its own, and the work sent there is not recorded", caller.name);
  hiptrace_report_problem(problem);
  return result;
}
