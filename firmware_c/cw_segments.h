/* Equal segments of a window, as the samples arrive: each one's sum, and its envelope if wanted.
 *
 * The sums hold what is slower than a segment, with its phase. With more than one step they overlap: a sum's weights
 * rise by steps through the segment before, and fall through its own, so that far less of a fast ringing folds into it.
 * The last segment counts as the one before the first.
 *
 * Those weights need no multiplication. While samples arrive, a segment gets its stairs: the window's running sum at
 * the end of each of its steps, added up. The weighted sum is then the rise from one segment's stairs to the next's.
 *
 * An envelope is the root of what is faster: the segment's length times its standard deviation. After them comes the
 * level, which is the same for the whole window.
 *
 * Formats: all outputs are counts times the window's length, and the sums times the steps as well.
 */
#ifndef CW_SEGMENTS_H
#define CW_SEGMENTS_H

#include "cw_sqrt.h"

typedef struct {
    uint32_t start;    /* the window's first sample */
    uint32_t length;   /* samples in a segment */
    uint32_t steps;    /* equal parts of a segment, each with a weight of its own */
    uint32_t count;    /* of segments */
    int32_t envelopes; /* they are wanted */
    int32_t narrow;    /* the squares of a segment fit 31 bits */
    int32_t largest;   /* magnitude of a weighted sum */
} cw_segments;

#if CW_DSP
CW_INLINE void cw_segment_pairs(int32_t *sum, int64_t *squares, const int32_t *pairs, uint32_t count)
{
    CW_UNROLL
    for (uint32_t i = 0u; i < count; i++) {
        *sum = cw_smlad(pairs[i], 0x10001, *sum);
        *squares = cw_smlald(pairs[i], pairs[i], *squares);
    }
}

/* cw_segment_step for an even length, in as few loads as can be. */
CW_INLINE const int16_t *cw_segment_even_step(int32_t *sum, int64_t *squares, const int16_t *x, uint32_t length)
{
    const int16_t *next = x;

    CW_UNROLL_FEW
    for (uint32_t four = 0u; four < (length / 8u); four++) {
        int32_t pairs[4];
        next = cw_load_four(pairs, next);
        cw_segment_pairs(sum, squares, pairs, 4u);
    }
    if ((length % 8u) >= 4u) {
        int32_t pairs[2] = {((const cw_pair *)next)[0], ((const cw_pair *)next)[1]};
        next = &next[4];
        CW_TOGETHER(pairs[0], pairs[1]);
        cw_segment_pairs(sum, squares, pairs, 2u);
    }
    if ((length % 4u) != 0u) {
        const int32_t last = *(const cw_pair *)next;
        next = &next[2];
        cw_segment_pairs(sum, squares, &last, 1u);
    }
    return next;
}
#endif

/* Adds a step's samples to the sums, and gives the address after them. Squares go to `small_squares` where the plain
 * kernel can add them in 32 bits.
 */
CW_INLINE const int16_t *cw_segment_step(int32_t *sum, int32_t *small_squares, int64_t *squares, const int16_t *x,
                                         const cw_segments *window)
{
    const uint32_t length = window->length / window->steps;
    const int16_t *next;

#if CW_DSP
    if ((length % 2u) == 0u) {
        next = cw_segment_even_step(sum, squares, x, length);
    } else
#endif
    {
        CW_UNROLL
        for (uint32_t i = 0u; i < length; i++) {
            const int32_t square = (int32_t)x[i] * x[i];
            *sum += x[i];
            CW_SETTLED(*sum);
            if (window->narrow != 0) {
                *small_squares += square;
                CW_SETTLED(*small_squares);
            } else {
                *squares += square;
            }
        }
        next = &x[length];
    }
    return next;
}

/* The variance of `count` samples times count^2, from the sum of their squares and their sum. */
CW_INLINE uint64_t cw_spread(int64_t squares, int32_t sum, uint32_t count)
{
    const int64_t spread = (squares * (int64_t)count) - ((int64_t)sum * sum);

    return (spread < 0) ? 0u : (uint64_t)spread;
}

/* Frames and the window start on a segment's boundary. `squares` and `total` are the window's so far. */
CW_INLINE void cw_segments_frame(int32_t *out, int64_t *squares, int32_t *total, const int16_t *frame,
                                 uint32_t position, uint32_t count, const cw_segments *window)
{
    const uint32_t stop = window->start + (window->length * window->count);
    const uint32_t end = ((position + count) < stop) ? (position + count) : stop;
    const uint32_t first = (position > window->start) ? position : window->start;

    if (first < end) {
        const int16_t *x = &frame[first - position];
        const int16_t *x_end = &frame[end - position];
        int32_t *segment = &out[(first - window->start) / window->length];
        int64_t energy = *squares;
        int32_t sum = *total;

        CW_ROLLED
        do {
            const int64_t energy_before = energy;
            const int32_t sum_before = sum;
            int32_t small_squares = 0;
            int32_t stairs = 0;
            CW_OPAQUE(x);
            CW_UNROLL
            for (uint32_t i = 0u; i < window->steps; i++) {
                x = cw_segment_step(&sum, &small_squares, &energy, x, window);
                stairs += sum;
            }
            energy += small_squares;
            segment[0] = stairs;
            if (window->envelopes != 0) {
                const uint64_t spread = cw_spread(energy - energy_before, sum - sum_before, window->length);
                segment[window->count] = cw_sqrt_inline(spread);
            }
            segment = &segment[1];
        } while (x < x_end);
        *squares = energy;
        *total = sum;
    }
}

/* Where the segments' stairs lie. */
typedef struct {
    const int32_t *first;
    uint32_t stride;
} cw_stairs;

/* A segment's weighted sum, from its stairs and those of the segment before. */
CW_INLINE int32_t cw_weighted_sum(int32_t stairs, int32_t stairs_before, const cw_segments *window)
{
#if CW_DSP
    (void)window;
    return stairs - stairs_before;
#else
    /* The limits never bite, but an analyser of the plain C cannot tell that the stairs lie close together. */
    return cw_clamp32(stairs - stairs_before, -window->largest, window->largest);
#endif
}

/* From stairs to sums. The window's mean is removed exactly, since everything is multiplied by the segments' number. */
CW_INLINE void cw_segments_from(int32_t *out, cw_stairs stairs, int64_t squares, int32_t total,
                                const cw_segments *window)
{
    const uint32_t level = (window->envelopes != 0) ? (2u * window->count) : window->count;
    int32_t less_mean = -total * (int32_t)window->steps;
    int32_t before = stairs.first[(window->count - 1u) * stairs.stride] + less_mean;

    CW_OPAQUE(less_mean); /* so that one instruction multiplies and adds */
    CW_UNROLL_MANY
    for (uint32_t i = 0u; i < window->count; i++) {
        const int32_t current = stairs.first[i * stairs.stride];
        out[i] = (cw_weighted_sum(current, before, window) * (int32_t)window->count) + less_mean;
        before = current;
        if (window->envelopes != 0) {
            out[window->count + i] *= (int32_t)window->count;
        }
    }
    out[level] = cw_sqrt(cw_spread(squares, total, window->length * window->count));
}

/* After the last frame. */
CW_INLINE void cw_segments_finish(int32_t *out, int64_t squares, int32_t total, const cw_segments *window)
{
    const cw_stairs stairs = {.first = out, .stride = 1u};

    cw_segments_from(out, stairs, squares, total, window);
}

#endif
