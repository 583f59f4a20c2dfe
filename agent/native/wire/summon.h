// Calls the recorder on its socket and waits until it has acted. The gate uses this too, so it is all in the
// header and includes nothing of the agent's.
#pragma once

#include <errno.h>
#include <poll.h>
#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { SUMMON_PATIENCE_MS = 60000 };

// Returns whether the recorder confirmed. The gate sends a thread id, and the agent the channel's descriptor.
static inline bool summon(const char *socket_path, int message) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  if (strlen(socket_path) >= sizeof address.sun_path) return false;
  strcpy(address.sun_path, socket_path);
  struct pollfd line = {.fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), .events = POLLIN};
  if (line.fd < 0) return false;
  char done = 0;
  if (TEMP_FAILURE_RETRY(connect(line.fd, (struct sockaddr *)&address, sizeof address)) == 0 &&
      send(line.fd, &message, sizeof message, MSG_NOSIGNAL) == sizeof message &&
      TEMP_FAILURE_RETRY(poll(&line, 1, SUMMON_PATIENCE_MS)) == 1)
    recv(line.fd, &done, 1, 0);
  close(line.fd);
  return done;
}
