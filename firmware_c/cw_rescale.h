/* Picks values and gives each its own offset and scale, saturating at the ends of the new range.
 *
 * Formats: inputs are int32_t. Each output is in the fixed-point scale that its row of the table implies.
 */
#ifndef CW_RESCALE_H
#define CW_RESCALE_H

#include "cw_target.h"

/* The entries of one row of the table. */
#define CW_RESCALE_COLUMN 0u     /* which input */
#define CW_RESCALE_LOW 1u        /* its lowest value */
#define CW_RESCALE_HIGH 2u       /* its highest value */
#define CW_RESCALE_CENTRE 3u
#define CW_RESCALE_MULTIPLIER 4u
#define CW_RESCALE_SHIFT 5u
#define CW_RESCALE_HALF 6u       /* of 2^shift, which rounds; only where the products are narrow */
#define CW_RESCALE_WIDE_ENTRIES 6u
#define CW_RESCALE_NARROW_ENTRIES 7u

#define CW_MOST_UNROLLED_ROWS 64u /* each takes about the flash of its row in the table */

typedef struct {
    const int32_t *rows; /* one for each output */
    uint32_t count;
    int32_t narrow;      /* each limit less its centre fits 32 bits, and so does each product */
} cw_scaling;

/* The input less its centre, within the row's limits. */
CW_INLINE int32_t cw_centred(const int32_t *in, const int32_t *row)
{
    return cw_clamp32(in[row[CW_RESCALE_COLUMN]], row[CW_RESCALE_LOW], row[CW_RESCALE_HIGH]) - row[CW_RESCALE_CENTRE];
}

CW_INLINE int32_t cw_scaled_narrowly(int32_t centred, const int32_t *row)
{
    return ((centred * row[CW_RESCALE_MULTIPLIER]) + row[CW_RESCALE_HALF]) >> (uint32_t)row[CW_RESCALE_SHIFT];
}

#if CW_DSP
/* For a row whose entries are constants. A clamp to -2^n and 2^n - 1 is then one instruction, which shifts too. */
CW_INLINE int32_t cw_scaled_by_constants(int32_t value, const int32_t *row)
{
    const int32_t centre = row[CW_RESCALE_CENTRE];
    const int32_t lowest = cw_scaled_narrowly(row[CW_RESCALE_LOW] - centre, row);
    const int32_t highest = cw_scaled_narrowly(row[CW_RESCALE_HIGH] - centre, row);
    const int64_t origin = (int64_t)centre - row[CW_RESCALE_HALF];
    int32_t scaled;

    if ((row[CW_RESCALE_MULTIPLIER] == 1) && (highest == ~lowest) && (origin >= INT32_MIN)) {
        const int32_t gap = (origin == 0) ? value : cw_qsub(value, (int32_t)origin);
        scaled = cw_clamp32(gap >> (uint32_t)row[CW_RESCALE_SHIFT], lowest, highest);
    } else {
        const int32_t gap = (centre == 0) ? value : cw_qsub(value, centre);
        scaled = cw_scaled_narrowly(cw_clamp32(gap, row[CW_RESCALE_LOW] - centre, row[CW_RESCALE_HIGH] - centre), row);
    }
    return scaled;
}
#endif

/* Inputs are clamped first, so that (input - centre) fits 32 bits and the result needs no second clamp. */
CW_INLINE void cw_rescale(cw_target out, const int32_t *in, const cw_scaling *scaling)
{
    if (scaling->narrow == 0) {
        CW_ROLLED
        for (uint32_t i = 0u; i < scaling->count; i++) {
            const int32_t *row = &scaling->rows[CW_RESCALE_WIDE_ENTRIES * i];
            const int64_t product = (int64_t)cw_centred(in, row) * row[CW_RESCALE_MULTIPLIER];
            cw_put(out, i, (int32_t)cw_shift64(product, (uint32_t)row[CW_RESCALE_SHIFT]));
        }
#if CW_DSP
    } else if (scaling->count <= CW_MOST_UNROLLED_ROWS) {
        /* Unrolled, the table becomes constants. */
        CW_UNROLL_ALL
        for (uint32_t i = 0u; i < scaling->count; i++) {
            const int32_t *row = &scaling->rows[CW_RESCALE_NARROW_ENTRIES * i];
            cw_put(out, i, cw_scaled_by_constants(in[row[CW_RESCALE_COLUMN]], row));
        }
#endif
    } else {
        CW_ROLLED
        for (uint32_t i = 0u; i < scaling->count; i++) {
            const int32_t *row = &scaling->rows[CW_RESCALE_NARROW_ENTRIES * i];
            cw_put(out, i, cw_scaled_narrowly(cw_centred(in, row), row));
        }
    }
}

#endif
