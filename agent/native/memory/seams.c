#include "memory/seams.h"

#include "base/buffer.h"
#include "base/map.h"

static Buffer seams;  // Sorted addresses.
static Map reservations;

static size_t first_seam_after(u64 address) { return count_below(&seams, sizeof address, address + 1); }

void seams_add(u64 address, bool starts_reservation) {
  if (starts_reservation) map_put(&reservations, address, 1);
  size_t index = first_seam_after(address);
  if (!index || ITEMS(seams, u64)[index - 1] != address)
    buffer_splice(&seams, index * sizeof address, 0, &address, sizeof address);
}

bool seam_starts_reservation(u64 address) { return map_get(&reservations, address); }

u64 seam_after(u64 address) {
  size_t index = first_seam_after(address);
  return index < COUNT(seams, u64) ? ITEMS(seams, u64)[index] : UINT64_MAX;
}

void seams_forget(void) {
  buffer_free(&seams);
  map_clear(&reservations, NULL);
}
