/* Layers that pass a sequence on to one another a few steps at a time, so that none holds all of it.
 *
 * Each layer reads a line: the steps under its next few windows, in 16 bits, with their channels innermost. In each
 * round the line moves on. It keeps the steps that the next windows share with the last ones, and the layer before
 * writes the fresh ones. Steps before the sequence and after it are padding.
 */
#ifndef CW_STREAM_H
#define CW_STREAM_H

#include "cw_target.h"

#define CW_LINE_SLACK 4u /* values after a line, which a kernel may read but multiplies by 0 */

typedef struct {
    int32_t start;     /* the first fresh step of round 0; never above 0 */
    uint32_t fresh;    /* steps a round */
    uint32_t kept;     /* steps that stay from the round before */
    uint32_t length;   /* of the sequence */
    uint32_t channels;
    int16_t padding;
} cw_line;

/* Those of a round's fresh steps that lie in the sequence. */
typedef struct {
    uint32_t skipped; /* the fresh steps before them */
    uint32_t first;   /* the number of the first in the sequence */
    uint32_t count;
} cw_stretch;

CW_INLINE cw_stretch cw_stretch_in(uint32_t round, const cw_line *line)
{
    const uint32_t travelled = round * line->fresh;
    const int32_t start = line->start + (int32_t)travelled;
    const int32_t skipped = cw_clamp32(-start, 0, (int32_t)line->fresh);
    const int32_t stop = cw_clamp32((int32_t)line->length - start, skipped, (int32_t)line->fresh);
    const int32_t first = cw_clamp32(start, 0, (int32_t)line->length);
    const int32_t count = stop - skipped;
    const cw_stretch stretch = {.skipped = (uint32_t)skipped, .first = (uint32_t)first, .count = (uint32_t)count};

    return stretch;
}

/* Before round 0: what that round keeps is padding. */
CW_INLINE void cw_line_begin(int16_t *values, const cw_line *line)
{
    cw_fill16(&values[line->fresh * line->channels], (line->kept * line->channels) + CW_LINE_SLACK, line->padding);
}

/* Moves the line on and pads it, and gives the place for the stretch's values. */
CW_INLINE cw_target cw_line_advance(int16_t *values, cw_stretch stretch, const cw_line *line)
{
    const uint32_t channels = line->channels;
    volatile int16_t *kept = values; /* or compilers would call the C library */
    int16_t *fresh = &values[line->kept * channels];
    const uint32_t stop = stretch.skipped + stretch.count;

    CW_UNROLL
    for (uint32_t i = 0u; i < (line->kept * channels); i++) {
        kept[i] = values[(line->fresh * channels) + i];
    }
    cw_fill16(fresh, stretch.skipped * channels, line->padding);
    cw_fill16(&fresh[stop * channels], (line->fresh - stop) * channels, line->padding);
    return cw_to16(&fresh[stretch.skipped * channels]);
}

/* The place for the stretch's values in the stage's output, which holds the whole sequence. */
CW_INLINE cw_target cw_output_for(int32_t *output, cw_stretch stretch, const cw_line *line)
{
    return cw_to32(&output[stretch.first * line->channels]);
}

#endif
