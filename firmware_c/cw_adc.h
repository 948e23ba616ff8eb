/* Entry of ADC counts: one channel is centred on zero and clamped to the ADC's range.
 *
 * Samples gather in a frame, which the streaming kernels consume. The end of the previous frame is
 * kept just before it, for filters.
 */
#ifndef CW_ADC_H
#define CW_ADC_H

#include "cw_arith.h"

#if CW_DSP
CW_INLINE int32_t cw_adc_pair(int32_t pair, int32_t middle, uint32_t bits)
{
    const int32_t centred = (middle == 0) ? pair : cw_qsub16(pair, middle * 0x10001);
    int32_t clamped = centred;

    switch (bits) {
    case 8u: CW_SSAT16(clamped, centred, 8); break;
    case 9u: CW_SSAT16(clamped, centred, 9); break;
    case 10u: CW_SSAT16(clamped, centred, 10); break;
    case 11u: CW_SSAT16(clamped, centred, 11); break;
    case 12u: CW_SSAT16(clamped, centred, 12); break;
    case 13u: CW_SSAT16(clamped, centred, 13); break;
    case 14u: CW_SSAT16(clamped, centred, 14); break;
    case 15u: CW_SSAT16(clamped, centred, 15); break;
    default: break;
    }
    return clamped;
}
#endif

/* Takes every stride-th count. Neither pointer needs more than int16_t alignment. bits is 8 to 16. */
CW_INLINE void cw_adc_take(int16_t *frame, const int16_t *counts, uint32_t count, uint32_t stride,
                           int32_t middle, uint32_t bits)
{
    const uint32_t half_range = (uint32_t)1u << (bits - 1u);
    int16_t *to = frame;
    const int16_t *from = counts;
    uint32_t left = count;

#if CW_DSP
    CW_ROLLED
    while ((stride == 1u) && (left >= 32u)) {
        CW_UNROLL
        for (uint32_t i = 0u; i < 16u; i++) {
            ((cw_unaligned_pair *)to)[i] = cw_adc_pair(((const cw_unaligned_pair *)from)[i], middle, bits);
        }
        to = &to[32];
        from = &from[32];
        left -= 32u;
    }
#endif
    CW_ROLLED
    for (uint32_t i = 0u; i < left; i++) {
        to[i] = (int16_t)cw_clamp32(from[i * stride] - middle, -(int32_t)half_range, (int32_t)half_range - 1);
    }
}

/* Before the first frame, the history is silence. */
CW_INLINE void cw_adc_clear(volatile int16_t *history, uint32_t length)
{
    for (uint32_t i = 0u; i < length; i++) {
        history[i] = 0;
    }
}

/* After a frame of count samples, its end becomes the history. */
CW_INLINE void cw_adc_slide(volatile int16_t *history, uint32_t length, uint32_t count)
{
    CW_UNROLL
    for (uint32_t i = 0u; i < length; i++) {
        history[i] = history[i + count];
    }
}

#endif
