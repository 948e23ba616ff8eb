/* From an estimate to its class, by rising limits. An estimate on a limit belongs to the lower class.
 *
 * The confidence is the chance that the truth lies on the same side of the nearest limit, if errors follow a
 * logistic distribution in which `halving` / 2^16 halvings of the odds go with each step of the estimate.
 */
#ifndef CW_LIMITS_H
#define CW_LIMITS_H

#include "cw_decide.h"

#define CW_FURTHEST_LIMIT 4095 /* steps; a limit further off is as good as this far */

/* Writes the class, its confidence from 0 to 10000, and the estimate. */
CW_INLINE void cw_class_from_limits(int32_t *verdict, int32_t estimate, const int32_t *limits, uint32_t count,
                                    int32_t halving)
{
    int32_t limits_passed = 0;
    int32_t distance = CW_FURTHEST_LIMIT;

    for (uint32_t i = 0u; i < count; i++) {
        const int32_t gap = estimate - limits[i];
        limits_passed += (gap > 0) ? 1 : 0;
        distance = cw_clamp32((gap < 0) ? -gap : gap, 0, distance);
    }
    const uint32_t total_odds = 32768u + (uint32_t)cw_odds(distance * halving, 16u);
    const uint32_t confidence = ((10000u * 32768u) + (total_odds / 2u)) / total_odds;
    verdict[0] = limits_passed;
    verdict[1] = (int32_t)confidence;
    verdict[2] = estimate;
}

#endif
