// For `record --against`: shows each op to the recorder, which may put another run's data into its operands.
#pragma once

#include "capture/op.h"

// Once the op's operands are captured at that moment. Not with the lock.
void steering_consult(Op *op, Moment moment);
