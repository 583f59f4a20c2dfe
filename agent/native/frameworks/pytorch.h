// Finds PyTorch in the process, loads the observer of its operators, and reads the tensors that hooks return.
#pragma once

#include "base/base.h"

// These take the loader's lock, so not with the global one. Only while recording.
void pytorch_meet(void);  // It looks once in each session.
// `tensor` is an at::Tensor that PyTorch has just made: with a storage of its own, or else as a view.
void pytorch_note_tensor(void *tensor, bool is_new);

bool pytorch_is_loaded(void);
bool pytorch_is_observed(void);
bool pytorch_is_watchdog_thread(void);  // The one that polls collectives for a timeout.
