// Checks a stream of `table number, row` pairs in MessagePack, and sorts it into one flat array for each
// table. Python then makes no object for a row, and need not look at any value. See rows.py.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { TABLES = 128 };
typedef enum { WELL_FORMED, MALFORMED, CUT_SHORT, WRONG_TYPE, NO_MEMORY } Outcome;

// A table's layout has a letter for each column: one of the first four, in upper case if it may be nil.
// A blob that stays IN_PLACE gives two values: where it starts in the stream, and where it stops.
typedef enum { INTEGER = 'i', TEXT = 't', BLOB = 'b', IN_PLACE = 'p', NIL, ARRAY, OTHER } Kind;
enum { LOWER_CASE = 0x20 };

typedef struct {
  const char *layout;  // NULL if there is no such table.
  uint8_t *array;      // The caller frees it, whatever the outcome.
  size_t size, capacity, count;
} Table;

typedef struct {
  const uint8_t *start, *next, *end;
} Stream;

typedef struct {
  Kind kind;
  uint64_t number;  // Its value, or its length.
} Item;

// Reads a whole item, or the head of an array. False if the stream ends first.
static inline bool read_item(Stream *stream, Item *item) {
  if (stream->next == stream->end) return false;
  uint8_t code = *stream->next++;
  size_t bytes = 0;
  switch (code) {
    case 0x00 ... 0x7f:
    case 0xe0 ... 0xff: *item = (Item){INTEGER, code}; return true;
    case 0x90 ... 0x9f: *item = (Item){ARRAY, code & 0x0f}; return true;
    case 0xc0: *item = (Item){NIL, 0}; return true;
    case 0xa0 ... 0xbf: *item = (Item){TEXT, code & 0x1f}; break;
    case 0xc4 ... 0xc6: *item = (Item){BLOB, 0}, bytes = 1 << (code - 0xc4); break;
    case 0xcc ... 0xd3: *item = (Item){INTEGER, 0}, bytes = 1 << (code & 3); break;
    case 0xd9 ... 0xdb: *item = (Item){TEXT, 0}, bytes = 1 << (code - 0xd9); break;
    case 0xdc ... 0xdd: *item = (Item){ARRAY, 0}, bytes = 2 << (code - 0xdc); break;
    default: *item = (Item){OTHER, 0}; return true;
  }
  if (bytes > (size_t)(stream->end - stream->next)) return false;
  while (bytes--) item->number = item->number << 8 | *stream->next++;
  if (item->kind != TEXT && item->kind != BLOB) return true;
  if (item->number > (size_t)(stream->end - stream->next)) return false;
  stream->next += item->number;
  return true;
}

static bool append(Table *table, const uint8_t *bytes, size_t size) {
  if (size > table->capacity - table->size) {
    size_t capacity = 2 * (table->size + size);
    uint8_t *grown = realloc(table->array, capacity);
    if (!grown) return false;
    table->array = grown, table->capacity = capacity;
  }
  memcpy(table->array + table->size, bytes, size);
  table->size += size;
  return true;
}

// A type code, and its 32 bits.
#define PACKED(code, bits) \
  (uint8_t[5]){code, (bits) >> 24, (bits) >> 16 & 0xff, (bits) >> 8 & 0xff, (bits) & 0xff}, 5
enum { FLOAT32 = 0xca, UINT32 = 0xce, ARRAY32 = 0xdd, NAN_BITS = 0x7fc00000 };

static Outcome sort_row(Stream *stream, Table *table) {
  Item item;
  if (!read_item(stream, &item)) return CUT_SHORT;
  if (item.kind != ARRAY || item.number != strlen(table->layout)) return MALFORMED;
  table->count += item.number;
  bool fits = table->size || append(table, PACKED(ARRAY32, 0));
  const uint8_t *uncopied = stream->next;
  for (const char *letter = table->layout; fits && *letter; letter++) {
    const uint8_t *value = stream->next;
    if (!read_item(stream, &item)) return CUT_SHORT;
    if (item.kind == (Kind)(*letter | LOWER_CASE)) continue;
    fits = append(table, uncopied, value - uncopied);
    uncopied = stream->next;
    if (item.kind == NIL && !(*letter & LOWER_CASE)) {
      fits = fits && append(table, PACKED(FLOAT32, NAN_BITS));
    } else if (item.kind == BLOB && *letter == IN_PLACE) {
      uint32_t stop = stream->next - stream->start, start = stop - item.number;
      fits = fits && append(table, PACKED(UINT32, start)) && append(table, PACKED(UINT32, stop));
      table->count++;
    } else {
      return WRONG_TYPE;
    }
  }
  if (!fits || !append(table, uncopied, stream->next - uncopied)) return NO_MEMORY;
  memcpy(table->array, PACKED(ARRAY32, table->count));
  return WELL_FORMED;
}

// Nil becomes NaN. `latest` is the last table that was met. The stream must be under 4 GiB.
__attribute__((visibility("default"))) Outcome hiptrace_sort_rows(const uint8_t *bytes, size_t size,
                                                                  Table tables[TABLES], int *latest) {
  Stream stream = {bytes, bytes, bytes + size};
  Outcome outcome = WELL_FORMED;
  while (!outcome && stream.next < stream.end) {
    *latest = *stream.next++;
    if (*latest >= TABLES || !tables[*latest].layout) return MALFORMED;
    outcome = sort_row(&stream, &tables[*latest]);
  }
  return outcome;
}
