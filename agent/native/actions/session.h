// One recording of this process. The agent stays resident between recordings, and does nothing.
#pragma once

#include "wire/channel.h"

// Whether calls are being recorded. It joins the recorder first where that is still to do.
bool session_recording(void);
bool session_is_joined(void);  // The same, but it never joins.

// Guards all tables and the channel. It is never held across a call that can wait for the GPU.
void session_lock(void);
void session_unlock(void);

extern u64 session_generation;  // Changes when all tables are emptied.
extern u64 session_started;
extern bool session_attached;
