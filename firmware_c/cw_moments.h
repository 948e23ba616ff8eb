/* The sum and the sum of squares of a stretch of samples.
 *
 * Formats: samples are int16_t counts. Both sums are exact in 64 bits.
 */
#ifndef CW_MOMENTS_H
#define CW_MOMENTS_H

#include "cw_arith.h"

#define CW_SUM 0
#define CW_SQUARES 1

typedef struct {
    uint32_t start; /* the first sample of the stretch */
    uint32_t stop;  /* the one after its last */
    int32_t whole;  /* it is the whole record */
    int32_t narrow; /* the squares of a whole frame fit 31 bits */
} cw_moments;

CW_INLINE void cw_moments_begin(int64_t *sums)
{
    sums[CW_SUM] = 0;
    sums[CW_SQUARES] = 0;
}

/* Adds the part of a frame that lies in the stretch. The frame's first sample is number `frame_start`. */
CW_INLINE void cw_moments_frame(int64_t *sums, const int16_t *frame, uint32_t frame_start, uint32_t count,
                                const cw_moments *stretch)
{
    const uint32_t position = (stretch->whole != 0) ? 0u : frame_start; /* so that the tests below fall away */
    const uint32_t start = stretch->start;
    const uint32_t stop = stretch->stop;

    if (((position + count) > start) && (position < stop)) {
        const uint32_t first = (start > position) ? (start - position) : 0u;
        const uint32_t end = ((stop - position) < count) ? (stop - position) : count;
        const int16_t *x = &frame[first];
        uint32_t left = end - first;
        int32_t sum = 0;
        int32_t small_squares = 0;
        int64_t squares = 0;

#if CW_DSP
        CW_ROLLED
        while (((start % 2u) == 0u) && (left >= 32u)) {
            CW_UNROLL
            for (uint32_t half = 0u; half < 2u; half++) {
                int32_t pairs[8];
                x = cw_load_eight(pairs, x);
                CW_UNROLL
                for (uint32_t i = 0u; i < 8u; i++) {
                    sum = cw_smlad(pairs[i], 0x10001, sum);
                    if (stretch->narrow != 0) {
                        small_squares = cw_smlad(pairs[i], pairs[i], small_squares);
                    } else {
                        squares = cw_smlald(pairs[i], pairs[i], squares);
                    }
                }
            }
            left -= 32u;
        }
#endif
        CW_ROLLED
        while (((CW_DSP == 0) || ((start % 2u) != 0u)) && (stretch->narrow != 0) && (left >= 32u)) {
            CW_OPAQUE(x);
            CW_UNROLL_ALL
            for (uint32_t i = 0u; i < 32u; i++) {
                const int32_t sample = x[i];
                sum += sample;
                CW_SETTLED(sum);
                small_squares += sample * sample;
                CW_SETTLED(small_squares);
            }
            x = &x[32];
            left -= 32u;
        }
        CW_ROLLED
        for (uint32_t i = 0u; i < left; i++) {
            const int32_t square = (int32_t)x[i] * x[i];
            sum += x[i];
            squares += square;
        }
        sums[CW_SUM] += sum;
        sums[CW_SQUARES] += squares + small_squares;
    }
}

#endif
