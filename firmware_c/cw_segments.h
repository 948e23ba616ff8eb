/* Equal segments of a window, as the samples arrive: each one's sum, and its envelope if wanted.
 *
 * The sums hold what is slower than a segment, with its phase. An envelope is the root of what is faster:
 * the segment's length times its standard deviation. After them comes the level, which is the same for the whole window.
 */
#ifndef CW_SEGMENTS_H
#define CW_SEGMENTS_H

#include "cw_sqrt.h"

typedef struct {
    uint32_t start;
    uint32_t length;
    uint32_t count;
    int32_t envelopes;
} cw_segments;

/* Gives `before` plus the sum of squares. */
CW_INLINE int64_t cw_segment(int32_t *out, const int16_t *x, const cw_segments *window, int64_t before)
{
    uint32_t done = 0u;
    int32_t sum = 0;
    int64_t squares = before;

#if CW_DSP
    if ((window->length % 2u) == 0u) {
        done = window->length - (window->length % 4u);
        CW_UNROLL
        for (uint32_t i = 0u; i < (done / 2u); i += 2u) {
            int32_t a = ((const cw_pair *)x)[i];
            int32_t b = ((const cw_pair *)x)[i + 1u];
            CW_TOGETHER(a, b);
            sum = cw_smlad(b, 0x10001, cw_smlad(a, 0x10001, sum));
            squares = cw_smlald(b, b, cw_smlald(a, a, squares));
        }
    }
#endif
    CW_UNROLL
    for (uint32_t i = done; i < window->length; i++) {
        const int32_t square = (int32_t)x[i] * x[i];
        sum += x[i];
        squares += square;
    }
    out[0] = sum;
    if (window->envelopes != 0) {
        const int64_t spread = ((squares - before) * (int64_t)window->length) - ((int64_t)sum * sum);
        out[window->count] = cw_sqrt((spread < 0) ? 0u : (uint64_t)spread);
    }
    return squares;
}

/* Frames and the window start on a segment's boundary. */
CW_INLINE void cw_segments_frame(int32_t *out, int64_t *squares, const int16_t *frame, uint32_t position,
                                 uint32_t count, const cw_segments *window)
{
    const uint32_t stop = window->start + (window->length * window->count);
    const uint32_t end = ((position + count) < stop) ? (position + count) : stop;
    const uint32_t first = (position > window->start) ? position : window->start;
    uint32_t number = (first - window->start) / window->length;
    int64_t total = *squares;

    CW_ROLLED
    for (uint32_t next = first; next < end; next += window->length) {
        const int16_t *x = &frame[next - position];
        CW_OPAQUE(x);
        total = cw_segment(&out[number], x, window, total);
        number++;
    }
    *squares = total;
}

/* Removes the window's mean, exactly: everything is multiplied by the number of segments. */
CW_INLINE void cw_segments_finish(int32_t *out, int64_t squares, const cw_segments *window)
{
    int32_t total = 0;

    CW_ROLLED
    for (uint32_t i = 0u; i < window->count; i++) {
        total += out[i];
    }
    CW_ROLLED
    for (uint32_t i = 0u; i < window->count; i++) {
        out[i] = (out[i] * (int32_t)window->count) - total;
        if (window->envelopes != 0) {
            out[window->count + i] *= (int32_t)window->count;
        }
    }
    const int64_t spread = (squares * (int64_t)window->length * (int64_t)window->count) - ((int64_t)total * total);
    out[(window->envelopes != 0) ? (2u * window->count) : window->count] = cw_sqrt((spread < 0) ? 0u : (uint64_t)spread);
}

#endif
