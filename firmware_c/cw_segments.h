/* Equal segments of a window, as the samples arrive: each one's sum, and its envelope if wanted.
 *
 * The sums hold what is slower than a segment, with its phase. With more than one step they overlap: a sum's weights
 * rise by steps through the segment before, and fall through its own, so that far less of a fast ringing folds into it.
 * The last segment counts as the one before the first.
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
} cw_segments;

/* Adds `length` samples to the sums. Squares go to `small_squares` where the plain kernel can add them in 32 bits. */
CW_INLINE void cw_segment_step(int32_t *sum, int32_t *small_squares, int64_t *squares, const int16_t *x,
                               const cw_segments *window)
{
    const uint32_t length = window->length / window->steps;
    uint32_t done = 0u;

#if CW_DSP
    if ((length % 2u) == 0u) {
        const cw_pair *pairs = (const cw_pair *)x;
        done = length;
        CW_UNROLL
        for (uint32_t i = 0u; i < (length / 4u); i++) {
            int32_t a = pairs[2u * i];
            int32_t b = pairs[(2u * i) + 1u];
            CW_TOGETHER(a, b);
            *sum = cw_smlad(b, 0x10001, cw_smlad(a, 0x10001, *sum));
            *squares = cw_smlald(b, b, cw_smlald(a, a, *squares));
        }
        if ((length % 4u) != 0u) {
            const int32_t last = pairs[(length / 2u) - 1u];
            *sum = cw_smlad(last, 0x10001, *sum);
            *squares = cw_smlald(last, last, *squares);
        }
    }
#endif
    CW_UNROLL
    for (uint32_t i = done; i < length; i++) {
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
}

/* Frames and the window start on a segment's boundary. `rising` is the last segment's part of the next sum. */
CW_INLINE void cw_segments_frame(int32_t *out, int64_t *squares, int32_t *rising, const int16_t *frame,
                                 uint32_t position, uint32_t count, const cw_segments *window)
{
    const uint32_t stop = window->start + (window->length * window->count);
    const uint32_t end = ((position + count) < stop) ? (position + count) : stop;
    const uint32_t first = (position > window->start) ? position : window->start;
    const uint32_t step = window->length / window->steps;
    uint32_t number = (first - window->start) / window->length;
    int64_t energy = *squares;
    int32_t carried = (window->steps > 1u) ? *rising : 0;

    CW_ROLLED
    for (uint32_t next = first; next < end; next += window->length) {
        const int16_t *x = &frame[next - position];
        const int64_t before = energy;
        int32_t sum = 0;
        int32_t small_squares = 0;
        int32_t falling = 0;
        CW_OPAQUE(x);
        CW_UNROLL
        for (uint32_t i = 0u; i < window->steps; i++) {
            cw_segment_step(&sum, &small_squares, &energy, &x[i * step], window);
            falling += sum;
        }
        energy += small_squares;
        out[number] = carried + falling;
        carried = (sum * (int32_t)window->steps) - falling;
        if (window->envelopes != 0) {
            const int64_t spread = ((energy - before) * (int64_t)window->length) - ((int64_t)sum * sum);
            out[window->count + number] = cw_sqrt_inline((spread < 0) ? 0u : (uint64_t)spread);
        }
        number++;
    }
    *squares = energy;
    *rising = carried;
}

/* Removes the window's mean, exactly: everything is multiplied by the number of segments. */
CW_INLINE void cw_segments_finish(int32_t *out, int64_t squares, int32_t rising, const cw_segments *window)
{
    int32_t weighted = 0;

    out[0] += rising;
    CW_UNROLL_FEW
    for (uint32_t i = 0u; i < window->count; i++) {
        weighted += out[i];
    }
    CW_UNROLL_FEW
    for (uint32_t i = 0u; i < window->count; i++) {
        out[i] = (out[i] * (int32_t)window->count) - weighted;
        if (window->envelopes != 0) {
            out[window->count + i] *= (int32_t)window->count;
        }
    }
    const int32_t total = weighted / (int32_t)window->steps;
    const int64_t spread = (squares * (int64_t)window->length * (int64_t)window->count) - ((int64_t)total * total);
    const uint32_t level = (window->envelopes != 0) ? (2u * window->count) : window->count;
    out[level] = cw_sqrt((spread < 0) ? 0u : (uint64_t)spread);
}

#endif
