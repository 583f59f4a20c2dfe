// The actions for virtual memory: reserve, create, map, grant access, unmap.
#pragma once

void virtual_reset(void);  // Needs the lock.
