#include "gate/variables.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define PRELOAD "LD_PRELOAD="
#define ADDRESS "HIPTRACE_GATE="  // PID:SOCKET, after LENT if the variables are lent.
#define LENT "+"

enum { LONGEST_ARGUMENT = 128 << 10 };  // Linux's MAX_ARG_STRLEN.

const char *gate_library = "";
char gate_socket[108];
int recorder_pid;
static char lent_entry[sizeof ADDRESS LENT "4194304:" + sizeof gate_socket] = ADDRESS LENT;
static char *const address = lent_entry + sizeof(ADDRESS LENT) - 1;

const char *after_prefix(const char *text, const char *prefix) {
  return strncmp(text, prefix, strlen(prefix)) ? NULL : text + strlen(prefix);
}

static const char *address_in(const char *entry) {
  return after_prefix(entry, ADDRESS LENT) ?: after_prefix(entry, ADDRESS);
}

// The gate's place in a list of libraries, which colons or spaces divide.
static const char *find_library(const char *list) {
  for (size_t length; *list; list += length + (list[length] != 0)) {
    length = strcspn(list, ": ");
    if (length == strlen(gate_library) && after_prefix(list, gate_library)) return list;
  }
  return NULL;
}

// Takes the gate out of an LD_PRELOAD entry. Returns false if the entry was there for the gate alone.
static bool remove_library(char *entry) {
  char *list = entry + strlen(PRELOAD);
  if (!strcmp(list, gate_library)) return false;
  for (char *found; (found = (char *)find_library(list));) {
    const char *rest = found + strlen(gate_library);
    if (*rest)
      memmove(found, rest + 1, strlen(rest));
    else
      found[found == list ? 0 : -1] = 0;
  }
  return true;
}

// Like unsetenv, this leaves only NULLs behind the last entry. Go looks there for the auxiliary vector.
static void hide_variables(char **environment) {
  char **kept = environment;
  for (char **next = environment; *next; next++) {
    char *entry = *next;
    *next = NULL;
    if (!address_in(entry) && (!after_prefix(entry, PRELOAD) || remove_library(entry))) *kept++ = entry;
  }
}

void variables_read(char **environment) {
  bool lent = false;
  for (char **entry = environment; *entry; entry++) {
    const char *value = address_in(*entry);
    if (!value) continue;
    lent = after_prefix(*entry, ADDRESS LENT);
    strncpy(address, value, sizeof lent_entry - sizeof(ADDRESS LENT));
  }
  const char *rest = address;
  for (; *rest >= '0' && *rest <= '9'; rest++) recorder_pid = recorder_pid * 10 + *rest - '0';
  if (*rest && strlen(rest + 1) < sizeof gate_socket) strcpy(gate_socket, rest + 1);
  Dl_info self;
  if (dladdr(gate_socket, &self)) gate_library = self.dli_fname;
  if (lent) hide_variables(environment);
}

Survey variables_survey(char *const *environment) {
  size_t count = 0;
  const char *libraries = "", *theirs = NULL;
  for (; environment && environment[count]; count++) {
    const char *entry = environment[count];
    if (after_prefix(entry, PRELOAD)) libraries = entry + strlen(PRELOAD);  // The loader takes the last.
    if (address_in(entry)) theirs = address_in(entry);
  }
  return (Survey){.entries = count + 3,
                  .preload_bytes = sizeof PRELOAD ":" + strlen(libraries) + strlen(gate_library),
                  .has_library = find_library(libraries),
                  .has_address = theirs,
                  .is_anothers = theirs && strcmp(theirs, address)};
}

void variables_change(Change change, char *const *environment, char **entries, char *preload) {
  const char *own = NULL;
  for (char *const *entry = environment; entry && *entry; entry++)
    if (after_prefix(*entry, PRELOAD)) own = *entry;
  if (own) strcpy(preload, own);
  bool has_others = own && remove_library(preload);
  // Ours comes last, since a sanitizer's runtime must come first.
  if (change == LEND) strcat(has_others ? strcat(preload, ":") : strcpy(preload, PRELOAD), gate_library);
  for (char *const *entry = environment; entry && *entry; entry++) {
    if (*entry == own && has_others)
      *entries++ = preload;
    else if (!after_prefix(*entry, PRELOAD) && !(change == LEND && address_in(*entry)))
      *entries++ = *entry;
  }
  if (change == LEND && !has_others) *entries++ = preload;
  if (change == LEND) *entries++ = lent_entry;
  *entries = NULL;
}

static char *append_quoted(char *end, const char *before, const char *text) {
  end = stpcpy(stpcpy(end, before), "'");
  for (; *text; text++) end = *text == '\'' ? stpcpy(end, "'\\''") : mempcpy(end, text, 1);
  return stpcpy(end, "'");
}

char *command_with_variables(const char *command) {
  char *whole = malloc(4 * (strlen(gate_library) + sizeof lent_entry + strlen(command)) + 128);
  if (!whole) return NULL;
  char *end = append_quoted(whole, PRELOAD "${LD_PRELOAD+$LD_PRELOAD:}", gate_library);
  end = append_quoted(end, " " ADDRESS LENT, address);
  end = stpcpy(append_quoted(end, " exec /bin/sh -c -- ", command), " sh");
  if (end - whole < LONGEST_ARGUMENT) return whole;
  free(whole);
  return NULL;
}
