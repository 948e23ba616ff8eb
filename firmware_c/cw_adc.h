/* Entry of ADC counts: one channel is centred on zero and clamped to the ADC's range.
 *
 * Formats: samples are int16_t counts from mid-scale. A calibrated gain is Q12.
 *
 * Samples gather in a frame, which the streaming kernels consume. The end of the previous frame is
 * kept just before it, for filters.
 */
#ifndef CW_ADC_H
#define CW_ADC_H

#include "cw_gain.h"

typedef struct {
    uint32_t channels; /* interleaved in the caller's blocks */
    uint32_t bits;     /* 8 to 16 */
    int32_t middle;    /* mid-scale in the caller's counts: 0 if they are signed */
    int32_t zero;      /* what the bench read at no signal, from mid-scale */
} cw_adc;

CW_INLINE int32_t cw_adc_clamped(int32_t sample, const cw_adc *adc)
{
    const uint32_t half_range = (uint32_t)1u << (adc->bits - 1u);

    return cw_clamp32(sample, -(int32_t)half_range, (int32_t)half_range - 1);
}

CW_INLINE int16_t cw_adc_one(int16_t count, const cw_adc *adc)
{
    return (int16_t)cw_adc_clamped(count - adc->middle, adc);
}

#if CW_DSP
CW_INLINE int32_t cw_adc_pair(int32_t pair, const cw_adc *adc)
{
    int32_t clamped = (adc->middle == 0) ? pair : cw_qsub16(pair, adc->middle * 0x10001);

    switch (adc->bits) {
    case 8u: CW_SSAT16(clamped, 8); break;
    case 9u: CW_SSAT16(clamped, 9); break;
    case 10u: CW_SSAT16(clamped, 10); break;
    case 11u: CW_SSAT16(clamped, 11); break;
    case 12u: CW_SSAT16(clamped, 12); break;
    case 13u: CW_SSAT16(clamped, 13); break;
    case 14u: CW_SSAT16(clamped, 14); break;
    case 15u: CW_SSAT16(clamped, 15); break;
    default: break;
    }
    return clamped;
}

/* Takes an even number of samples in rounds, and at least one round's. A round is 32 samples if `from` is `aligned` to
 * four bytes, and else 16. `to` is always aligned. The last round steps back over samples that are already taken.
 */
CW_INLINE void cw_adc_rounds(int16_t *to, const int16_t *from, uint32_t count, int32_t aligned, const cw_adc *adc)
{
    const uint32_t halves = 1u + (uint32_t)aligned;
    const int16_t *last_round = &to[count - (16u * halves)];
    const int16_t *source = from;
    int16_t *target = to;

    CW_ROLLED
    for (;;) {
        CW_ROLLED
        do {
            CW_UNROLL
            for (uint32_t half = 0u; half < halves; half++) {
                int32_t pairs[8];
                if (aligned != 0) {
                    source = cw_load_eight(pairs, source);
                } else {
                    source = cw_load_eight_unaligned(pairs, source);
                }
                CW_UNROLL
                for (uint32_t i = 0u; i < 8u; i++) {
                    pairs[i] = cw_adc_pair(pairs[i], adc);
                }
                target = cw_store_eight(target, pairs);
            }
        } while (target <= last_round);
        const int32_t overshoot = (int32_t)(target - last_round);
        if (overshoot == (int32_t)(16u * halves)) {
            break;
        }
        source = &source[-overshoot];
        target = &target[-overshoot];
    }
}
#endif

/* Takes `count` samples of one channel. Neither pointer needs more than int16_t alignment. */
CW_INLINE void cw_adc_take(int16_t *frame, const int16_t *counts, uint32_t count, const cw_adc *adc)
{
    const uint32_t stride = adc->channels;
    int16_t *to = frame;
    const int16_t *from = counts;
    uint32_t left = count;

#if CW_DSP
    if ((stride == 1u) && (left > 0u) && (((uintptr_t)to % 4u) != 0u)) {
        to[0] = cw_adc_one(from[0], adc);
        to = &to[1];
        from = &from[1];
        left--;
    }
    if ((stride == 1u) && (left >= 16u)) {
        const uint32_t taken = left - (left % 2u);
        if ((taken >= 32u) && (((uintptr_t)from % 4u) == 0u)) {
            cw_adc_rounds(to, from, taken, 1, adc);
        } else {
            cw_adc_rounds(to, from, taken, 0, adc);
        }
        to = &to[taken];
        from = &from[taken];
        left -= taken;
    }
#endif
    /* With several channels a round leaves one sample over, or `from` would step past the end of the block. */
    CW_ROLLED
    while (((CW_DSP == 0) || (stride > 1u)) && (left >= ((stride == 1u) ? 16u : 17u))) {
        CW_OPAQUE(to);
        CW_OPAQUE(from);
        CW_UNROLL
        for (uint32_t i = 0u; i < 16u; i++) {
            to[i] = cw_adc_one(from[i * stride], adc);
        }
        left -= 16u;
        to = &to[16];
        from = &from[16u * stride];
    }
    CW_ROLLED
    for (uint32_t i = 0u; i < left; i++) {
        to[i] = cw_adc_one(from[i * stride], adc);
    }
}

/* A centred sample as the bench would have read it. `offset` is the ECU's counts at no signal. */
CW_INLINE int32_t cw_adc_trimmed(int32_t sample, int32_t gain, int32_t offset, const cw_adc *adc)
{
    const int32_t signal = sample - (offset - adc->middle);

    return cw_adc_clamped(cw_shift32(signal * gain, CW_GAIN_FRACTION) + adc->zero, adc);
}

/* A front end like the bench's costs nothing. */
CW_INLINE void cw_adc_trim(int16_t *samples, uint32_t count, int32_t gain, int32_t offset, const cw_adc *adc)
{
    if ((gain != CW_UNIT_GAIN) || (offset != (adc->middle + adc->zero))) {
        CW_ROLLED
        for (uint32_t i = 0u; i < count; i++) {
            samples[i] = (int16_t)cw_adc_trimmed(samples[i], gain, offset, adc);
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
