/* A symmetric low-pass FIR filter that keeps every factor-th output.
 *
 * Formats: samples and taps have 16 bits. Outputs are exact in 32: counts times the sum of the taps.
 *
 * The record is filtered as a circle, so its spectrum is exactly the filter's times the signal's.
 * The first outputs start from silence, and cw_decimate_wrap adds the record's end to them.
 */
#ifndef CW_DECIMATE_H
#define CW_DECIMATE_H

#include "cw_arith.h"

typedef struct {
    const int16_t *taps;
    const uint16_t *places; /* where each group of outputs goes */
    uint32_t length; /* taps */
    uint32_t factor; /* 1 with one tap, or else even, with taps in fours */
    uint32_t group;  /* 1 or 2 */
    int32_t narrow;  /* two samples add up within 16 bits */
} cw_decimator;

CW_INLINE uint32_t cw_decimate_place(const cw_decimator *filter, uint32_t output)
{
    return (filter->group * filter->places[output / filter->group]) + (output % filter->group);
}

/* The samples under tap i and under its mirror image. */
CW_INLINE int32_t cw_decimate_fold(const int16_t *x, const cw_decimator *filter, uint32_t i)
{
    const int32_t sum = (int32_t)x[i] + x[filter->length - 1u - i];

    return ((CW_THUMB1 != 0) && (filter->narrow != 0)) ? (int16_t)sum : sum;
}

/* One group of outputs. */
CW_INLINE void cw_decimate_group(int32_t *out, const int16_t *x, const cw_decimator *filter)
{
    const int16_t *later = &x[(filter->group - 1u) * filter->factor];
    int32_t first = (filter->length == 1u) ? ((int32_t)x[0] * filter->taps[0]) : 0;
    int32_t second = (filter->length == 1u) ? ((int32_t)later[0] * filter->taps[0]) : 0;

    CW_UNROLL
    for (uint32_t i = 0u; i < (filter->length / 2u); i++) {
        const int32_t tap = filter->taps[i];
        first += cw_decimate_fold(x, filter, i) * tap;
        CW_SETTLED(first);
        if (filter->group == 2u) {
            second += cw_decimate_fold(later, filter, i) * tap;
            CW_SETTLED(second);
        }
    }
    out[0] = first;
    if (filter->group == 2u) {
        out[1] = second;
    }
}

#if CW_DSP
/* Eight outputs. Each pair of samples is loaded once, and goes into every sum that needs it. */
CW_INLINE void cw_decimate_eight(int32_t *out, const uint16_t *places, const cw_pair *x, const cw_decimator *filter)
{
    const cw_pair *weights = (const cw_pair *)filter->taps;
    const uint32_t span = filter->length / 2u;
    const uint32_t hop = filter->factor / 2u;
    int32_t sums[8];
    int32_t pair = 0;
    int32_t next = 0;

    CW_UNROLL_ALL
    for (uint32_t p = 0u; p < ((7u * hop) + span); p++) {
        if ((p % 2u) == 0u) {
            pair = x[p];
            next = ((p + 1u) < ((7u * hop) + span)) ? x[p + 1u] : 0;
            CW_TOGETHER(pair, next);
        } else {
            pair = next;
        }
        CW_UNROLL_ALL
        for (uint32_t n = 0u; n < 8u; n++) {
            const uint32_t i = p - (n * hop);
            if (i == 0u) {
                sums[n] = cw_smuad(pair, weights[0]);
            } else if (i < (span / 2u)) {
                sums[n] = cw_smlad(pair, weights[i], sums[n]);
            } else if (i < span) {
                sums[n] = cw_smladx(pair, weights[span - 1u - i], sums[n]);
            } else {
                /* outside this output's window */
            }
            if (((n % 2u) == 1u) && (i == (span - 1u))) {
                int32_t *to = &out[2u * places[n / 2u]];
                CW_OPAQUE(to);
                to[0] = sums[n - 1u];
                to[1] = sums[n];
            }
        }
    }
}

/* The same with one tap, which only scales the samples. */
CW_INLINE void cw_scale_eight(int32_t *out, const uint16_t *places, const cw_pair *x, int32_t tap)
{
    CW_UNROLL
    for (uint32_t i = 0u; i < 4u; i++) {
        int32_t *to = &out[2u * places[i]];
        int32_t earlier = cw_earlier_half(x[i]) * tap;
        int32_t later = cw_later_half(x[i]) * tap;
        CW_OPAQUE(to);
        CW_TOGETHER(earlier, later);
        to[0] = earlier;
        to[1] = later;
    }
}
#endif

/* x starts length - factor samples before a frame of whole groups, whose first sample is number `position`. */
CW_INLINE void cw_decimate_frame(int32_t *out, const int16_t *x, uint32_t position, uint32_t count,
                                 const cw_decimator *filter)
{
    const uint16_t *places = &filter->places[position / (filter->factor * filter->group)];
    const int16_t *from = x;
    uint32_t left = count / (filter->factor * filter->group);

#if CW_DSP
    if ((filter->length <= 48u) && (filter->group == 2u) && (left >= 4u)) {
        /* On the stack, since the sums and the taps need every register. */
        const uint16_t *volatile end = &places[left - (left % 4u)];
        CW_ROLLED
        do {
            if (filter->length == 1u) {
                cw_scale_eight(out, places, (const cw_pair *)from, filter->taps[0]);
            } else {
                cw_decimate_eight(out, places, (const cw_pair *)from, filter);
            }
            places = &places[4];
            from = &from[8u * filter->factor];
            CW_OPAQUE(from);
            CW_OPAQUE(places);
        } while (places != end);
        left %= 4u;
    }
#endif
    CW_ROLLED
    for (uint32_t i = 0u; i < left; i++) {
        CW_OPAQUE(from);
        cw_decimate_group(&out[filter->group * places[i]], from, filter);
        from = &from[filter->factor * filter->group];
    }
}

/* tail is the record's last length - factor samples. */
CW_INLINE void cw_decimate_wrap(int32_t *out, const int16_t *tail, const cw_decimator *filter)
{
    const uint32_t history = filter->length - filter->factor;

    CW_ROLLED
    for (uint32_t first = 0u; first < history; first += filter->factor) {
        int32_t *sum = &out[cw_decimate_place(filter, first / filter->factor)];
        CW_ROLLED
        for (uint32_t i = first; i < history; i++) {
            *sum += (int32_t)tail[i] * filter->taps[i - first];
        }
    }
}

#endif
