#include "frameworks/owners.h"

#include "base/map.h"
#include "frameworks/callers.h"
#include "frameworks/layouts.h"
#include "frameworks/views.h"
#include "wire/channel.h"
#include "wire/pack.h"

static Map asked_about;  // By module, the era in which that was.

// The owner is kept with the storage, so it ends when the parameter is freed.
static void learn_parameters(u64 module) {
  pack_int(channel_question("parameters", 1), module);
  Answer answer = channel_ask();
  for (u64 address; (address = answer_word(&answer));) {
    Storage *storage = layouts_storage_at(address);
    u64 owner = answer_word(&answer);
    if (storage && storage->address == address) storage->owner = owner;
  }
}

u64 owners_find(const Op *op, u64 compiled) {
  if (map_put(&asked_about, compiled, callers_era()) != callers_era()) learn_parameters(compiled);
  u64 owner = 0;
  FOR_EACH (Operand, operand, op->operands) {
    const Storage *storage = views_is_given(operand) ? layouts_storage_at(operand->address) : NULL;
    if (!storage || !storage->owner) continue;
    if (owner && owner != storage->owner) return 0;
    owner = storage->owner;
  }
  return owner;
}
