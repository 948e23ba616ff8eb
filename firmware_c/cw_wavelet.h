/* One level of a wavelet packet transform. Each node is a circle, so its children have half its length.
 *
 * Formats: taps have 16 bits and sums are exact in 64. Inputs in Qm and taps in Qn give outputs in Q(m + n - shift).
 */
#ifndef CW_WAVELET_H
#define CW_WAVELET_H

#include "cw_arith.h"

typedef struct {
    const int16_t *filters; /* low pass, then high pass */
    const int32_t *nodes;   /* for each child: 2 * its parent + its filter */
    uint32_t count;         /* of children */
    uint32_t length;        /* of a parent */
    uint32_t taps;
    uint32_t shift;
} cw_wavelet;

/* circle has room for length + taps values. */
CW_INLINE void cw_wavelet_level(int32_t *out, const int32_t *in, int32_t *circle, const cw_wavelet *level)
{
    const uint32_t lead = (level->taps / 2u) - 1u;

    CW_ROLLED
    for (uint32_t child = 0u; child < level->count; child++) {
        const uint32_t node = (uint32_t)level->nodes[child];
        const int32_t *parent = &in[(node / 2u) * level->length];
        const int16_t *filter = &level->filters[(node % 2u) * level->taps];
        uint32_t place = (level->length - (lead % level->length)) % level->length;

        CW_ROLLED
        for (uint32_t i = 0u; i < (level->length + level->taps); i++) {
            circle[i] = parent[place];
            place = ((place + 1u) == level->length) ? 0u : (place + 1u);
        }
        CW_ROLLED
        for (uint32_t i = 0u; i < (level->length / 2u); i++) {
            int64_t sum = 0;
            CW_UNROLL
            for (uint32_t tap = 0u; tap < level->taps; tap++) {
                sum += (int64_t)circle[(2u * i) + tap] * filter[tap];
            }
            out[(child * (level->length / 2u)) + i] = (int32_t)cw_shift64(sum, level->shift);
        }
    }
}

#endif
