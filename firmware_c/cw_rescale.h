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

typedef struct {
    const int32_t *rows; /* one for each output */
    uint32_t count;
    int32_t narrow;      /* every product fits 32 bits */
} cw_scaling;

/* Inputs are clamped first, so that (input - centre) fits 32 bits and the result needs no second clamp. */
CW_INLINE void cw_rescale(cw_target out, const int32_t *in, const cw_scaling *scaling)
{
    const uint32_t entries = (scaling->narrow != 0) ? (CW_RESCALE_HALF + 1u) : (CW_RESCALE_SHIFT + 1u);

    CW_ROLLED
    for (uint32_t i = 0u; i < scaling->count; i++) {
        const int32_t *row = &scaling->rows[entries * i];
        const int32_t value = in[row[CW_RESCALE_COLUMN]];
        const int32_t clamped = cw_clamp32(value, row[CW_RESCALE_LOW], row[CW_RESCALE_HIGH]);
        const int32_t centred = clamped - row[CW_RESCALE_CENTRE];
        const uint32_t shift = (uint32_t)row[CW_RESCALE_SHIFT];

        if (scaling->narrow != 0) {
            cw_put(out, i, ((centred * row[CW_RESCALE_MULTIPLIER]) + row[CW_RESCALE_HALF]) >> shift);
        } else {
            cw_put(out, i, (int32_t)cw_shift64((int64_t)centred * row[CW_RESCALE_MULTIPLIER], shift));
        }
    }
}

#endif
