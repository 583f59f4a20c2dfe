// Keeps HIP's completion handlers from outliving HIP.
//
// A query of a stream leaves a handler for HSA's event thread to run, and HIP returns without waiting for it.
// If that thread is late, it runs the handler while HIP tears itself down at exit, and crashes the process.
// Our queries would give that race to programs that do not have it, so we let the thread catch up first.
#pragma once

void handlers_expect(void);  // For each stretch of our own calls to HIP.
void handlers_outwait(void);
void handlers_forget(void);  // In a forked child, which lacks that thread.
