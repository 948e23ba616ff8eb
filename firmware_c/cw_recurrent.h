/* GRU and LSTM over a sequence, from a zero state. Gates' sums are Q13, and gates and states Q15. */
#ifndef CW_RECURRENT_H
#define CW_RECURRENT_H

#include "cw_affine.h"
#include "cw_lookup.h"

typedef struct {
    const cw_affine *from_input; /* for a GRU the gates z, r, n; for an LSTM i, o, f, g */
    const cw_affine *from_state;
    const int16_t *knots;        /* of the logistic function */
    const cw_lookup *logistic;
    uint32_t steps;
    uint32_t size;
    int32_t lstm;
    int32_t backwards;
} cw_recurrent;

CW_INLINE int32_t cw_gate(int32_t sum, const cw_recurrent *cell)
{
    return cw_lookup16_one(sum, cell->knots, cell->logistic);
}

CW_INLINE int32_t cw_tanh(int32_t sum, const cw_recurrent *cell)
{
    return (2 * cw_gate(2 * sum, cell)) - INT16_MAX;
}

CW_INLINE int32_t cw_gated(int32_t gate, int32_t value)
{
    return (int32_t)cw_shift64((int64_t)gate * value, 15u);
}

/* The new state of one unit. x and h are its first gate's sums from the input and from the state. */
CW_INLINE int32_t cw_recurrent_unit(const int32_t *x, const int32_t *h, int32_t *memory, const cw_recurrent *cell)
{
    const uint32_t n = cell->size;
    const int32_t first = cw_gate(x[0] + h[0], cell);
    const int32_t second = cw_gate(x[n] + h[n], cell);
    int32_t state;

    if (cell->lstm != 0) {
        const int32_t kept = cw_gated(cw_gate(x[2u * n] + h[2u * n], cell), *memory);
        *memory = cw_clamp32(kept + cw_gated(first, cw_tanh(x[3u * n] + h[3u * n], cell)), -0x1000000, 0x1000000);
        state = cw_gated(second, cw_tanh(cw_shift32(*memory, 2u), cell));
    } else {
        const int32_t fresh = cw_tanh(x[2u * n] + cw_gated(second, h[2u * n]), cell);
        state = cw_clamp32(fresh + cw_gated(first, *memory - fresh), -INT16_MAX, INT16_MAX);
        *memory = state;
    }
    return state;
}

/* work has room for both layers' sums and twice the size; packed for the wider of their inputs. */
CW_INLINE void cw_recur(int32_t *out, const int32_t *in, int32_t *work, int16_t *packed, const cw_recurrent *cell)
{
    int32_t *x = work;
    int32_t *h = &x[cell->from_input->rows];
    int32_t *state = &h[cell->from_input->rows];
    int32_t *memory = &state[cell->size];

    cw_zero(state, 2u * cell->size);
    CW_ROLLED
    for (uint32_t done = 0u; done < cell->steps; done++) {
        const uint32_t step = (cell->backwards != 0) ? ((cell->steps - 1u) - done) : done;
        cw_affine16(x, &in[step * cell->from_input->columns], packed, cell->from_input);
        cw_affine16(h, state, packed, cell->from_state);
        CW_ROLLED
        for (uint32_t i = 0u; i < cell->size; i++) {
            state[i] = cw_recurrent_unit(&x[i], &h[i], &memory[i], cell);
            out[(step * cell->size) + i] = state[i];
        }
    }
}

#endif
