/* Several values against as many limits, in a time that does not depend on them. */
#ifndef CW_COMPARE_H
#define CW_COMPARE_H

#include <stdbool.h>

#include "cw_arith.h"

#define CW_FEW_COMPARISONS 3u /* which take no more flash than their loop */

CW_INLINE bool cw_any_above(const int32_t *values, const int32_t *limits, uint32_t count)
{
    bool above = false;

    if (count <= CW_FEW_COMPARISONS) {
        CW_UNROLL
        for (uint32_t i = 0u; i < count; i++) {
            above = (values[i] > limits[i]) ? true : above;
        }
    } else {
        CW_ROLLED
        for (uint32_t i = 0u; i < count; i++) {
            above = (values[i] > limits[i]) ? true : above;
        }
    }
    return above;
}

CW_INLINE bool cw_any_below(const int32_t *values, const int32_t *limits, uint32_t count)
{
    return cw_any_above(limits, values, count);
}

#endif
