#include "memory/storages.h"

static u64 serial;

u64 memory_serial(void) { return LOAD(serial); }
u64 memory_next_serial(void) { return __atomic_add_fetch(&serial, 1, __ATOMIC_ACQ_REL); }

Storage *storage_at(const Buffer *storages, u64 address) {
  size_t below = count_below(storages, sizeof(Storage), address + 1);
  Storage *storage = below ? &ITEMS(*storages, Storage)[below - 1] : NULL;
  return storage && address - storage->address < storage->size ? storage : NULL;
}

Storage *storage_put(Buffer *storages, const Storage *storage) {
  const Storage *lowest = storage_at(storages, storage->address);
  size_t first = count_below(storages, sizeof *storage, (lowest ? lowest : storage)->address);
  size_t stop = count_below(storages, sizeof *storage, storage->address + storage->size);
  buffer_splice(storages, first * sizeof *storage, (stop - first) * sizeof *storage, storage,
                sizeof *storage);
  return &ITEMS(*storages, Storage)[first];
}
