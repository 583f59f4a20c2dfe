#include "wire/rows.h"

Buffer outbox;

void rows_show_and_send(void) {
  if (channel->steered) {
    pack_blob(channel_question("rows", 1), outbox.bytes, outbox.size);
    channel_ask();
  }
  rows_send(NULL, 0);
}
