/* Features of the magnitude spectrum, read straight from the FFT's scrambled, packed result.
 *
 * A bin is four table entries: two FFT points, and a Q16 weight for each. The weights unpack the real
 * transform and undo the decimation filter's droop in one step; phase is not kept.
 */
#ifndef CW_BINS_H
#define CW_BINS_H

#include "cw_sqrt.h"

/* The squared magnitude, below 2^62. */
CW_INLINE uint64_t cw_bin_power(const int32_t *z, const int16_t *bin)
{
    const int32_t *point = &z[2u * (uint32_t)(uint16_t)bin[0]];
    const int32_t *mirror = &z[2u * (uint32_t)(uint16_t)bin[1]];
    const int32_t re = cw_mac_q16(cw_mul_q16(point[0], bin[2]), mirror[1], bin[3]);
    const int32_t im = cw_mac_q16(cw_mul_q16(point[1], bin[2]), mirror[0], bin[3]);
    const int64_t power = ((int64_t)re * re) + ((int64_t)im * im);

    return (uint64_t)power;
}

/* The magnitudes of the three largest local maxima, largest first, or 0 where there are fewer.
 * The first and last of the count bins serve only as neighbours.
 */
CW_INLINE void cw_bins_peaks(int32_t *peaks, const int32_t *z, const int16_t *bins, uint32_t count)
{
    uint64_t first = 0u;
    uint64_t second = 0u;
    uint64_t third = 0u;
    uint64_t previous = UINT64_MAX;
    int32_t rising = 0;

    CW_ROLLED
    for (uint32_t i = 0u; i < count; i++) {
        const uint64_t power = cw_bin_power(z, &bins[4u * i]);
        if (power > previous) {
            rising = 1;
        } else if (rising != 0) {
            rising = 0;
            if (previous > third) {
                third = (previous > second) ? second : previous;
                if (previous > second) {
                    second = (previous > first) ? first : previous;
                    first = (previous > first) ? previous : first;
                }
            }
        } else {
            /* still falling */
        }
        previous = power;
    }
    peaks[0] = cw_sqrt(first);
    peaks[1] = cw_sqrt(second);
    peaks[2] = cw_sqrt(third);
}

/* The sum of count magnitudes, divided by 2^shift. */
CW_INLINE int32_t cw_bins_sum(const int32_t *z, const int16_t *bins, uint32_t count, uint32_t shift)
{
    int64_t sum = 0;

    CW_ROLLED
    for (uint32_t i = 0u; i < count; i++) {
        sum += cw_sqrt(cw_bin_power(z, &bins[4u * i]));
    }
    return (int32_t)cw_shift64(sum, shift);
}

#endif
