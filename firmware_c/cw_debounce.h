/* A fault that several verdicts in a row set, and several others clear. */
#ifndef CW_DEBOUNCE_H
#define CW_DEBOUNCE_H

#include <stdbool.h>

#include "cw_arith.h"

#define CW_DEBOUNCE_ACTIVE 0 /* 1 while the fault is set */
#define CW_DEBOUNCE_COUNT 1  /* verdicts in a row that speak against that */

CW_INLINE void cw_debounce_step(int32_t *fault, bool faulty, int32_t set_count, int32_t clear_count)
{
    const bool active = fault[CW_DEBOUNCE_ACTIVE] != 0;
    int32_t count = (faulty != active) ? (fault[CW_DEBOUNCE_COUNT] + 1) : 0;

    if (count >= (active ? clear_count : set_count)) {
        fault[CW_DEBOUNCE_ACTIVE] = 1 - fault[CW_DEBOUNCE_ACTIVE];
        count = 0;
    }
    fault[CW_DEBOUNCE_COUNT] = count;
}

#endif
