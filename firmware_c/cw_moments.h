/* The sum and the sum of squares of a stretch of samples, exactly, in 64 bits. */
#ifndef CW_MOMENTS_H
#define CW_MOMENTS_H

#include "cw_arith.h"

CW_INLINE void cw_moments_begin(int64_t *sums)
{
    sums[0] = 0;
    sums[1] = 0;
}

/* Adds the part of a frame that lies in [start, stop). The frame's first sample is number position.
 * narrow says that the squares of a whole frame fit 31 bits.
 */
CW_INLINE void cw_moments_frame(int64_t *sums, const int16_t *frame, uint32_t position, uint32_t count,
                                uint32_t start, uint32_t stop, int32_t narrow)
{
    if (((position + count) > start) && (position < stop)) {
        const uint32_t first = (start > position) ? (start - position) : 0u;
        const uint32_t end = ((stop - position) < count) ? (stop - position) : count;
        const int16_t *x = &frame[first];
        uint32_t left = end - first;
        int32_t sum = 0;
        int32_t small_squares = 0;
        int64_t squares = sums[1];

#if CW_DSP
        CW_ROLLED
        while (((start % 2u) == 0u) && (left >= 32u)) {
            CW_OPAQUE(x);
            CW_UNROLL
            for (uint32_t i = 0u; i < 16u; i += 2u) {
                int32_t a = ((const cw_pair *)x)[i];
                int32_t b = ((const cw_pair *)x)[i + 1u];
                CW_TOGETHER(a, b);
                sum = cw_smlad(b, 0x10001, cw_smlad(a, 0x10001, sum));
                squares = cw_smlald(b, b, cw_smlald(a, a, squares));
            }
            x = &x[32];
            left -= 32u;
        }
#endif
        CW_ROLLED
        while (((CW_DSP == 0) || ((start % 2u) != 0u)) && (narrow != 0) && (left >= 8u)) {
            CW_OPAQUE(x);
            CW_UNROLL
            for (uint32_t i = 0u; i < 8u; i++) {
                const int32_t sample = x[i];
                sum += sample;
                CW_SETTLED(sum);
                small_squares += sample * sample;
                CW_SETTLED(small_squares);
            }
            x = &x[8];
            left -= 8u;
        }
        CW_ROLLED
        for (uint32_t i = 0u; i < left; i++) {
            const int32_t square = (int32_t)x[i] * x[i];
            sum += x[i];
            squares += square;
        }
        sums[0] += sum;
        sums[1] = squares + small_squares;
    }
}

#endif
