/* The calibrated gain, which makes another amplifier read like the bench's.
 *
 * Formats: the gain is Q12, within +-32767. Values keep their own format.
 */
#ifndef CW_GAIN_H
#define CW_GAIN_H

#include "cw_arith.h"

#define CW_GAIN_FRACTION 12u
#define CW_UNIT_GAIN 4096

/* Multiplies each value by the gain, and saturates it. */
CW_SHARED void cw_scale(int32_t *values, uint32_t count, int32_t gain)
{
    CW_ROLLED
    for (uint32_t i = 0u; i < count; i++) {
        values[i] = cw_clamp64(cw_shift64((int64_t)values[i] * gain, CW_GAIN_FRACTION), -INT32_MAX, INT32_MAX);
    }
}

/* The same bits for values below 2^27, which cannot saturate. Four more bits make the gain Q16. */
CW_INLINE void cw_scale_narrow(int32_t *values, uint32_t count, int32_t gain)
{
    CW_UNROLL_FEW
    for (uint32_t i = 0u; i < count; i++) {
        values[i] = cw_mac_q16(0, values[i] * 16, gain);
    }
}

#endif
