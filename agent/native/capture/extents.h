// Learns how far each kernel writes beyond its pointers, and expects it of the next launch. Needs the lock.
#pragma once

#include "capture/op.h"

// Whether nothing is known of a launch of this kernel that was even half as large.
bool extents_are_unknown(const Op *op);
void extents_note_survey(const Op *op);  // All that it wrote was seen.

u64 extent_at_most(const Op *op, const Operand *operand);  // A generous guess, in bytes.
u64 extent_without_integers(const Op *op,
                            const Operand *operand);  // The same, if they are seeds or the like.
// The most that was written there by a launch with the same grid and integers. 0 if nothing was.
u64 extent_of_same_launch(const Op *op, const Operand *operand);
void extents_note_write(const Op *op, const Operand *operand, u64 size);
void extents_reset(void);
