/* A symmetric low-pass FIR filter that keeps every factor-th output. Exact: nothing is rounded.
 *
 * The record is filtered as a circle, so its spectrum is exactly the filter's times the signal's.
 * The first outputs start from silence, and cw_decimate_wrap adds the record's end to them.
 */
#ifndef CW_DECIMATE_H
#define CW_DECIMATE_H

#include "cw_arith.h"

CW_INLINE int32_t cw_decimate_one(const int16_t *x, const int16_t *taps, uint32_t length)
{
    int32_t sum = ((length % 2u) != 0u) ? ((int32_t)x[length / 2u] * taps[length / 2u]) : 0;

#if CW_DSP
    if ((length % 4u) == 0u) {
        const cw_pair *pairs = (const cw_pair *)x;
        const cw_pair *weights = (const cw_pair *)taps;
        CW_UNROLL
        for (uint32_t i = 0u; i < (length / 4u); i++) {
            sum = (i == 0u) ? cw_smuad(pairs[i], weights[i]) : cw_smlad(pairs[i], weights[i], sum);
            sum = cw_smladx(pairs[(length / 2u) - 1u - i], weights[i], sum);
        }
    } else
#endif
    {
        CW_UNROLL
        for (uint32_t i = 0u; i < (length / 2u); i++) {
            sum += ((int32_t)x[i] + x[length - 1u - i]) * taps[i];
        }
    }
    return sum;
}

/* x starts length - factor samples before the frame. factor is 1 with one tap, or else even. */
CW_INLINE void cw_decimate_frame(int32_t *out, const int16_t *x, uint32_t count, const int16_t *taps,
                                 uint32_t length, uint32_t factor)
{
    int32_t *to = out;
    const int16_t *from = x;
    uint32_t left = count / factor;

#if CW_DSP
    CW_ROLLED
    while (left >= 8u) {
        CW_UNROLL
        for (uint32_t i = 0u; i < 8u; i++) {
            to[i] = cw_decimate_one(&from[i * factor], taps, length);
        }
        to = &to[8];
        from = &from[8u * factor];
        left -= 8u;
    }
#endif
    CW_ROLLED
    for (uint32_t i = 0u; i < left; i++) {
        to[i] = cw_decimate_one(&from[i * factor], taps, length);
    }
}

/* tail is the record's last length - factor samples. */
CW_INLINE void cw_decimate_wrap(int32_t *out, const int16_t *tail, const int16_t *taps, uint32_t length,
                                uint32_t factor)
{
    const uint32_t history = length - factor;

    CW_ROLLED
    for (uint32_t first = 0u; first < history; first += factor) {
        int32_t sum = out[first / factor];
        CW_ROLLED
        for (uint32_t i = first; i < history; i++) {
            sum += (int32_t)tail[i] * taps[i - first];
        }
        out[first / factor] = sum;
    }
}

#endif
