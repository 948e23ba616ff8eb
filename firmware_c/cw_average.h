/* A mean over recent cycles, in which the older ones fade. */
#ifndef CW_AVERAGE_H
#define CW_AVERAGE_H

#include "cw_arith.h"

/* Moves each mean towards its value by weight / 256 of the way. weight is 0 to 256. */
CW_INLINE void cw_running_mean(int32_t *means, const int32_t *values, uint32_t count, int32_t weight)
{
    for (uint32_t i = 0u; i < count; i++) {
        means[i] += cw_shift32((values[i] - means[i]) * weight, 8u);
    }
}

#endif
