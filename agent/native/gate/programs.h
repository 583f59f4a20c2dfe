// Tells whether a program that is about to start can take the gate. Safe in a signal handler and after vfork.
#pragma once

typedef enum {
  FITS,     // It has our loader, or none. A static program may pass the variables on to its children.
  MAY_FIT,  // It has another copy of glibc, as in a container, which may be too old.
  MISFITS,  // Its loader would complain or fail: it is 32-bit, or uses musl.
} Fit;

void programs_note_own_loader(void);
// As for execveat: an empty path means the file that `folder` is.
Fit fit_of(int folder, const char *path);
// As for execvp.
Fit fit_of_command(const char *name);
