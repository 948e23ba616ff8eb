/* The energy of a window about the mean of the whole record, from the moments of both.
 *
 * The mean is rounded to `fraction` bits after the point. The energy about that mean is exact, and
 * has twice as many. It is never negative; the clamp at zero lets interval analysis see that.
 */
#ifndef CW_ENERGY_H
#define CW_ENERGY_H

#include "cw_arith.h"

/* reciprocal is 2^46 / the record's length; length is the window's. */
CW_INLINE int64_t cw_energy(const int64_t *record, const int64_t *window, int64_t reciprocal, int32_t length,
                            uint32_t fraction)
{
    const uint32_t one = (uint32_t)1u << fraction;
    const int64_t mean = cw_shift64(record[0] * reciprocal, 46u - fraction);
    const int64_t squares = window[1] * (int64_t)one * (int64_t)one;
    const int64_t energy = squares + (mean * ((mean * length) - (window[0] * 2 * (int64_t)one)));

    return (energy < 0) ? 0 : energy;
}

#endif
