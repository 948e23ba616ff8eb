/* From an estimate of CA50 to its class. An estimate on a limit belongs to the earlier class.
 *
 * The confidence is the chance that the truth lies on the same side of the nearest limit, if errors follow a
 * logistic distribution in which `halving` / 2^16 halvings of the odds go with each hundredth of a degree.
 */
#ifndef CW_PHASE_H
#define CW_PHASE_H

#include "cw_decide.h"

CW_INLINE void cw_phase(int32_t *out, int32_t centideg, const int32_t *limits, uint32_t count, int32_t halving)
{
    int32_t later = 0;
    int32_t nearest = 4095;

    for (uint32_t i = 0u; i < count; i++) {
        const int32_t gap = centideg - limits[i];
        later += (gap > 0) ? 1 : 0;
        nearest = cw_clamp32((gap < 0) ? -gap : gap, 0, nearest);
    }
    const uint32_t total = 32768u + (uint32_t)cw_odds(nearest * halving, 16u);
    const uint32_t confidence = ((10000u * 32768u) + (total / 2u)) / total;
    out[0] = later;
    out[1] = (int32_t)confidence;
    out[2] = centideg;
}

#endif
