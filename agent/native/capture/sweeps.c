#include "capture/sweeps.h"

#include "wire/rows.h"
#include "wire/session.h"

void sweeps_send(const SweptPart *part, const Digest *expected, const Digest *found) {
  static u64 count, generation;
  if (generation != session_generation) count = 0;
  generation = session_generation;
  PACK_ROW(SWEEPS, pack_int(&outbox, channel->process), pack_int(&outbox, ++count),
           pack_int(&outbox, part->allocation), pack_int(&outbox, part->offset),
           pack_int(&outbox, part->size), pack_int(&outbox, part->since), pack_int(&outbox, part->until),
           pack_blob(&outbox, expected, sizeof *expected), pack_blob(&outbox, found, sizeof *found));
  rows_send(NULL, 0);
}
