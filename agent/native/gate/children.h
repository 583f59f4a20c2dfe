// Stands in for libc's ways to start a program, so that a child keeps the gate whatever its environment.
#pragma once

void children_prepare(void);
