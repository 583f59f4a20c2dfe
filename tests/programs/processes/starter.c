// starter WAY PRELOAD PROGRAM ARGUMENT: runs a program in one of libc's ways, or with the bare system call.
// Its whole environment is PWD=/ and LD_PRELOAD=PRELOAD; without the latter if PRELOAD is "-".
// starter WORDS: prints them and its environment, and says on stderr whether the gate is in this process.
#define _GNU_SOURCE
#include <fcntl.h>
#include <link.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define WAY(name) if (!strcmp(argv[1], name))

static int is_gate(struct dl_phdr_info *library, size_t size, void *unused) {
  return strstr(library->dlpi_name, "/_gate.") != NULL;
}

static int report(const char *words) {
  puts(words);
  for (char **entry = environ; *entry; entry++) puts(*entry);
  fputs(dl_iterate_phdr(is_gate, NULL) ? "gate\n" : "no gate\n", stderr);
  return 3;
}

int main(int argc, char **argv) {
  if (argc == 2) return report(argv[1]);
  char *path = argv[3], **words = argv + 3, command[4096];
  snprintf(command, sizeof command, "%s \"%s\"", path, words[1]);
  if (chdir("/") || clearenv() || setenv("PWD", "/", 1)) return 1;
  if (strcmp(argv[2], "-")) setenv("LD_PRELOAD", argv[2], 1);
  pid_t child;
  int status = -1;
  WAY("execve") execve(path, words, environ);
  WAY("execv") execv(path, words);
  WAY("execvp") execvp(path, words);
  WAY("execvpe") execvpe(path, words, environ);
  WAY("execl") execl(path, path, words[1], NULL);
  WAY("execlp") execlp(path, path, words[1], NULL);
  WAY("execle") execle(path, path, words[1], NULL, environ);
  WAY("execveat") execveat(open("/", O_PATH), path + 1, words, environ, 0);
  WAY("fexecve") fexecve(open(path, O_RDONLY), words, environ);
  WAY("syscall") syscall(SYS_execve, path, words, environ);
  WAY("vfork") if (!vfork()) execve(path, words, environ), _exit(1);
  WAY("posix_spawn") posix_spawn(&child, path, NULL, NULL, words, environ);
  WAY("posix_spawnp") posix_spawnp(&child, path, NULL, NULL, words, environ);
  WAY("system") status = system(command);
  WAY("popen") status = pclose(popen(command, "w"));
  if (status < 0) wait(&status);
  return WEXITSTATUS(status);
}
