/* A change of scale, or a sum of two values of different scales: (a * first + b * second + bias) / 2^shift.
 *
 * Formats: the sum is exact in 64 bits, and the result is saturated to [low, high].
 */
#ifndef CW_MIX_H
#define CW_MIX_H

#include "cw_stream.h"

typedef struct {
    const int32_t *first;  /* the factors of the first input */
    const int32_t *second; /* those of the second, or null with one input */
    const int64_t *bias;   /* holds the half that rounds */
    uint32_t period;       /* the length of the tables, which repeat along the values */
    uint32_t shift;
    int32_t low;
    int32_t high;
} cw_mix;

/* With entry number `i` of the tables. */
CW_INLINE int32_t cw_mixed(int32_t a, int32_t b, uint32_t i, const cw_mix *mix)
{
    int64_t sum = mix->bias[i] + ((int64_t)a * mix->first[i]);
    int32_t mixed;

    if (mix->second != CW_NULL) {
        sum += (int64_t)b * mix->second[i];
    }
    if (mix->shift >= 32u) {
        const int32_t upper = (int32_t)(sum >> 32);
        mixed = cw_clamp32(upper >> (mix->shift - 32u), mix->low, mix->high);
    } else {
        mixed = cw_clamp64(sum >> mix->shift, mix->low, mix->high);
    }
    return mixed;
}

/* `count` is a multiple of the period, and `b` is null with one input. The target may be `a`. */
CW_INLINE void cw_mix_values(cw_target out, const int32_t *a, const int32_t *b, uint32_t count, const cw_mix *mix)
{
    CW_ROLLED
    for (uint32_t start = 0u; start < count; start += mix->period) {
        CW_ROLLED
        for (uint32_t i = 0u; i < mix->period; i++) {
            const int32_t other = (b != CW_NULL) ? b[start + i] : 0;
            cw_put(out, start + i, cw_mixed(a[start + i], other, i, mix));
        }
    }
}

/* The outputs of a stretch, from a line whose channels are the period. */
CW_INLINE void cw_mix_line(cw_target out, const int16_t *line, cw_stretch stretch, const cw_mix *mix)
{
    const int16_t *values = &line[stretch.skipped * mix->period];

    CW_ROLLED
    for (uint32_t start = 0u; start < (stretch.count * mix->period); start += mix->period) {
        CW_ROLLED
        for (uint32_t i = 0u; i < mix->period; i++) {
            cw_put(out, start + i, cw_mixed(values[start + i], 0, i, mix));
        }
    }
}

/* How a sequence lies in a stage's 32-bit input, and how it gets to 16 bits. */
typedef struct {
    const cw_mix *mix;     /* whose period is the channels, or null if the values fit as they are */
    uint32_t channels;
    int32_t step_pitch;    /* values from one step to the next */
    int32_t channel_pitch; /* and from one channel to the next */
    int32_t start;
} cw_intake;

/* Takes a stretch of the input into the first line. */
CW_INLINE void cw_take_in(cw_target out, const int32_t *in, cw_stretch stretch, const cw_intake *intake)
{
    CW_ROLLED
    for (uint32_t done = 0u; done < stretch.count; done++) {
        const uint32_t step = stretch.first + done;
        const int32_t at = intake->start + ((int32_t)step * intake->step_pitch);
        CW_ROLLED
        for (uint32_t channel = 0u; channel < intake->channels; channel++) {
            const int32_t value = in[at + ((int32_t)channel * intake->channel_pitch)];
            const int32_t taken = (intake->mix != CW_NULL) ? cw_mixed(value, 0, channel, intake->mix) : value;
            cw_put(out, (done * intake->channels) + channel, taken);
        }
    }
}

#endif
