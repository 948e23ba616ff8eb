/* Pooling: each channel's largest value or sum in each window of a line. See cw_stream.h.
 *
 * Formats: the result is divided by 2^shift, and saturated to 16 bits.
 */
#ifndef CW_POOL_H
#define CW_POOL_H

#include "cw_stream.h"

typedef struct {
    uint32_t channels;
    uint32_t taps;
    uint32_t stride;   /* steps from one window to the next */
    uint32_t dilation; /* steps from one tap to the next */
    uint32_t shift;
    int32_t largest;   /* or else the sum */
    int32_t saturates; /* a result can lie outside 16 bits before it is saturated */
} cw_pooling;

CW_INLINE int32_t cw_pool_add(int32_t pooled, int32_t value, const cw_pooling *pooling)
{
    return (pooling->largest != 0) ? cw_larger(pooled, value) : (pooled + value);
}

CW_INLINE int32_t cw_pool_output(int32_t pooled, const cw_pooling *pooling)
{
    const int32_t scaled = cw_shift32(pooled, pooling->shift);

    return (pooling->saturates != 0) ? cw_clamp32(scaled, -INT16_MAX, INT16_MAX) : scaled;
}

/* The outputs of a stretch. */
CW_INLINE void cw_pool(cw_target out, const int16_t *line, cw_stretch stretch, const cw_pooling *pooling)
{
    const uint32_t channels = pooling->channels;

    CW_ROLLED
    for (uint32_t place = 0u; place < stretch.count; place++) {
        const int16_t *window = &line[(stretch.skipped + place) * pooling->stride * channels];
        CW_ROLLED
        for (uint32_t channel = 0u; channel < channels; channel++) {
            int32_t pooled = window[channel];
            CW_UNROLL
            for (uint32_t tap = 1u; tap < pooling->taps; tap++) {
                pooled = cw_pool_add(pooled, window[(tap * pooling->dilation * channels) + channel], pooling);
            }
            cw_put(out, (place * channels) + channel, cw_pool_output(pooled, pooling));
        }
    }
}

/* Where the one window is the whole sequence, each stretch is added to running totals as it comes. */
CW_INLINE void cw_pool_all(int32_t *totals, const int16_t *line, cw_stretch stretch, const cw_pooling *pooling)
{
    const uint32_t channels = pooling->channels;

    CW_ROLLED
    for (uint32_t done = 0u; done < stretch.count; done++) {
        const uint32_t step = stretch.first + done;
        CW_ROLLED
        for (uint32_t channel = 0u; channel < channels; channel++) {
            const int32_t value = line[((stretch.skipped + done) * channels) + channel];
            totals[channel] = (step == 0u) ? value : cw_pool_add(totals[channel], value, pooling);
        }
    }
}

/* After the last round, the totals become the outputs. */
CW_INLINE void cw_pool_all_end(int32_t *totals, const cw_pooling *pooling)
{
    CW_ROLLED
    for (uint32_t channel = 0u; channel < pooling->channels; channel++) {
        totals[channel] = cw_pool_output(totals[channel], pooling);
    }
}

#endif
