#include "wire/rows.h"

Buffer outbox;
