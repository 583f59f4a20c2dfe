#include "memory/blind_spots.h"

#include "wire/channel.h"
#include "wire/pack.h"
#include "wire/session.h"

static u64 reported, reported_in;  // A bit for each kind, and their generation.

bool blind_spot_is_new(BlindSpot spot) {
  if (reported_in == session_generation && reported >> spot & 1) return false;
  return session_is_joined() && channel->capture != CAPTURE_CALLS;
}

void blind_spot_report(BlindSpot spot, const char *kernel_symbol) {
  if (!blind_spot_is_new(spot)) return;
  reported = (reported_in == session_generation ? reported : 0) | 1ULL << spot;
  reported_in = session_generation;
  Buffer *question = channel_question("blind_spot", 2);
  pack_int(question, spot);
  pack_text(question, kernel_symbol);
  channel_ask();
}
