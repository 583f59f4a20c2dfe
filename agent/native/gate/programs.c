#include "gate/programs.h"

#include <fcntl.h>
#include <link.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// Buffers are small, since exec may be called on a signal stack. Linux reads as much of a #! line.
enum { HEAD_BYTES = 256, PATH_BYTES = 1024, MOST_INTERPRETERS = 4 };

extern const ElfW(Ehdr) __ehdr_start;  // The gate's own, from the linker.
static struct stat own_loader;

// Files are reached by bare system calls. libc's are cancellation points, and other libraries wrap them.
static bool look_up(int folder, const char *path, struct stat *found) {
  return !syscall(SYS_newfstatat, folder, path, found, AT_EMPTY_PATH);
}

static long read_at(int file, void *into, size_t size, size_t offset) {
  return syscall(SYS_pread64, file, into, size, offset);
}

void programs_note_own_loader(void) {
  for (const struct link_map *library = _r_debug.r_map; library; library = library->l_next)
    if (library->l_addr == _r_debug.r_ldbase) look_up(AT_FDCWD, library->l_name, &own_loader);
}

// Closing any descriptor of a file drops the process's record locks on it, and a script may lock itself.
static void close_unless_locked(int file) {
  struct flock lock = {.l_type = F_WRLCK};
  if (!syscall(SYS_fcntl, file, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK && lock.l_pid == getpid())
    syscall(SYS_fcntl, file, F_SETFD, 0);  // Or exec would close it.
  else
    syscall(SYS_close, file);
}

static Fit fit_of_elf(int file, const ElfW(Ehdr) * header) {
  if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != __ehdr_start.e_machine) return MISFITS;
  ElfW(Phdr) segment;
  for (size_t i = 0; i < header->e_phnum; i++) {
    if (read_at(file, &segment, sizeof segment, header->e_phoff + i * sizeof segment) != sizeof segment)
      break;
    if (segment.p_type != PT_INTERP) continue;
    char path[HEAD_BYTES] = "";
    struct stat loader;
    read_at(file, path, sizeof path - 1, segment.p_offset);
    if (strstr(path, "ld-musl")) return MISFITS;
    bool is_ours = look_up(AT_FDCWD, path, &loader) && loader.st_dev == own_loader.st_dev &&
                   loader.st_ino == own_loader.st_ino;
    return is_ours ? FITS : MAY_FIT;
  }
  return FITS;
}

// A file that cannot be read is taken to fit, as nearly all do.
Fit fit_of(int folder, const char *path) {
  union {
    ElfW(Ehdr) elf;
    char text[HEAD_BYTES];
  } head;
  for (int depth = 0; depth <= MOST_INTERPRETERS; depth++) {
    struct stat kind;
    if (!look_up(folder, path, &kind) || !S_ISREG(kind.st_mode)) break;
    bool opens = *path;
    int file = opens ? (int)syscall(SYS_openat, folder, path, O_RDONLY | O_CLOEXEC) : folder;
    memset(&head, 0, sizeof head);
    read_at(file, &head, sizeof head - 1, 0);
    Fit fit = memcmp(head.text, ELFMAG, SELFMAG) ? FITS : fit_of_elf(file, &head.elf);
    if (opens && file >= 0) close_unless_locked(file);
    if (memcmp(head.text, "#!", 2)) return fit;
    char *interpreter = head.text + 2 + strspn(head.text + 2, " \t");
    interpreter[strcspn(interpreter, " \t\n")] = 0;
    folder = AT_FDCWD, path = interpreter;
  }
  return FITS;
}

Fit fit_of_command(const char *name) {
  if (strchr(name, '/')) return fit_of(AT_FDCWD, name);
  for (const char *folder = getenv("PATH") ?: "/bin:/usr/bin";; folder++) {
    char path[PATH_BYTES];
    size_t length = strcspn(folder, ":");
    if (length + strlen(name) + 2 <= sizeof path) {
      strcpy(stpcpy(mempcpy(path, folder, length), length ? "/" : ""), name);
      if (!syscall(SYS_faccessat, AT_FDCWD, path, X_OK)) return fit_of(AT_FDCWD, path);
    }
    folder += length;
    if (!*folder) return FITS;
  }
}
