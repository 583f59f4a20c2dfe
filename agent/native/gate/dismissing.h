// The gate stands in for kill. See dismissing.c.
#pragma once

void dismissing_prepare(void);
