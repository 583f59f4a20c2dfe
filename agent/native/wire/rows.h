// Writes rows of the run's tables to the channel, each after its table's number. Needs the lock.
#pragma once

#include "wire/channel.h"
#include "wire/pack.h"

extern Buffer outbox;  // The rows that were packed since the last `rows_send`.

// Packs one row of TABLE_<table>. Each further argument is an expression that packs one column into `outbox`,
// and they run from left to right. It does not compile unless there are as many as the schema says.
#define PACK_ROW(table, ...)                                                                               \
  do {                                                                                                     \
    _Static_assert(COUNT_ARGUMENTS(__VA_ARGS__) == COLUMNS_OF_##table, "the row differs from the schema"); \
    pack_int(&outbox, TABLE_##table);                                                                      \
    pack_array(&outbox, COLUMNS_OF_##table);                                                               \
    __VA_ARGS__;                                                                                           \
  } while (0)

// Up to 20.
#define COUNT_ARGUMENTS(...) \
  ARGUMENT_21(__VA_ARGS__, 20, 19, 18, 17, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0)
#define ARGUMENT_21(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, wanted, ...) wanted

// Sends the packed rows. `payload` follows them in the ring, which spares a large last column one copy.
static inline void rows_send(const void *payload, size_t size) {
  channel_write(&outbox, payload, size);
  outbox.size = 0;
}

// For a row that an op's rows refer to. A recorder that steers the program needs it before it is shown the
// op.
void rows_show_and_send(void);
