/* Entry of ADC counts: one channel is centred on zero and clamped to the ADC's range.
 *
 * Samples gather in a frame, which the streaming kernels consume. The end of the previous frame is
 * kept just before it, for filters.
 */
#ifndef CW_ADC_H
#define CW_ADC_H

#include "cw_arith.h"

CW_INLINE int16_t cw_adc_one(int16_t count, int32_t middle, uint32_t bits)
{
    const uint32_t half_range = (uint32_t)1u << (bits - 1u);

    return (int16_t)cw_clamp32(count - middle, -(int32_t)half_range, (int32_t)half_range - 1);
}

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
    int16_t *to = frame;
    const int16_t *from = counts;
    uint32_t left = count;

#if CW_DSP
    if ((stride == 1u) && (left > 0u) && (((uintptr_t)to % 4u) != 0u)) {
        to[0] = cw_adc_one(from[0], middle, bits);
        to = &to[1];
        from = &from[1];
        left--;
    }
    CW_ROLLED
    while ((stride == 1u) && (left >= 32u)) {
        CW_UNROLL
        for (uint32_t i = 0u; i < 16u; i += 2u) {
            const int32_t first = cw_adc_pair(((const cw_unaligned_pair *)from)[i], middle, bits);
            const int32_t second = cw_adc_pair(((const cw_unaligned_pair *)from)[i + 1u], middle, bits);
            ((cw_pair *)to)[i] = first;
            ((cw_pair *)to)[i + 1u] = second;
        }
        to = &to[32];
        from = &from[32];
        left -= 32u;
    }
    CW_ROLLED
    while ((stride == 1u) && (left >= 6u)) {
        CW_UNROLL
        for (uint32_t i = 0u; i < 3u; i++) {
            ((cw_pair *)to)[i] = cw_adc_pair(((const cw_unaligned_pair *)from)[i], middle, bits);
        }
        to = &to[6];
        from = &from[6];
        left -= 6u;
    }
#endif
    CW_ROLLED
    while (((CW_DSP == 0) || (stride > 1u)) && (left >= ((stride == 1u) ? 16u : 17u))) {
        CW_OPAQUE(to);
        CW_OPAQUE(from);
        CW_UNROLL
        for (uint32_t i = 0u; i < 16u; i++) {
            to[i] = cw_adc_one(from[i * stride], middle, bits);
        }
        left -= 16u;
        to = &to[16];
        from = &from[16u * stride];
    }
    CW_ROLLED
    for (uint32_t i = 0u; i < left; i++) {
        to[i] = cw_adc_one(from[i * stride], middle, bits);
    }
}

/* A centred sample as the bench would have read it. The ECU reads no signal as `offset`, and the bench as `zero`. */
CW_INLINE int32_t cw_adc_trimmed(int32_t sample, int32_t gain, int32_t offset, int32_t zero, uint32_t bits)
{
    const uint32_t half_range = (uint32_t)1u << (bits - 1u);

    return cw_clamp32(cw_shift32((sample - offset) * gain, 12u) + zero, -(int32_t)half_range, (int32_t)half_range - 1);
}

/* A front end like the bench's costs nothing. */
CW_INLINE void cw_adc_trim(int16_t *samples, uint32_t count, int32_t gain, int32_t offset, int32_t zero, uint32_t bits)
{
    if ((gain != 4096) || (offset != zero)) {
        CW_ROLLED
        for (uint32_t i = 0u; i < count; i++) {
            samples[i] = (int16_t)cw_adc_trimmed(samples[i], gain, offset, zero, bits);
        }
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
#if CW_DSP
    if (((length | count) % 2u) == 0u) {
        CW_UNROLL
        for (uint32_t i = 0u; i < (length / 2u); i++) {
            ((volatile cw_pair *)history)[i] = ((volatile cw_pair *)history)[i + (count / 2u)];
        }
    } else
#endif
    {
        CW_UNROLL
        for (uint32_t i = 0u; i < length; i++) {
            history[i] = history[i + count];
        }
    }
}

#endif
