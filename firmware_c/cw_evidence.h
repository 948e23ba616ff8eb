/* Sums of evidence over recent cycles, which tell a lasting fault from chance. */
#ifndef CW_EVIDENCE_H
#define CW_EVIDENCE_H

#include "cw_arith.h"

typedef struct {
    const int16_t *allowances; /* what each value may be without counting as evidence */
    uint32_t count;
    int32_t most_rise; /* in one cycle */
    int32_t most_fall;
    int32_t ceiling;
} cw_evidence;

/* Adds to each sum how far its value is above its allowance. A sum stays from 0 to the ceiling. */
CW_INLINE void cw_add_evidence(int32_t *sums, const int32_t *values, const cw_evidence *how)
{
    for (uint32_t i = 0u; i < how->count; i++) {
        const int32_t excess = values[i] - (int32_t)how->allowances[i];
        const int32_t change = cw_clamp32(excess, -how->most_fall, how->most_rise);
        sums[i] = cw_clamp32(sums[i] + change, 0, how->ceiling);
    }
}

#endif
