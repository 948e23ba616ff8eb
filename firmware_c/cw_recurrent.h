/* GRU and LSTM over a sequence, from a state of zero.
 *
 * Formats: inputs fit 16 bits. The sums that enter a gate are Q13. Gates, states and an LSTM's memory are Q15.
 */
#ifndef CW_RECURRENT_H
#define CW_RECURRENT_H

#include "cw_affine.h"
#include "cw_lookup.h"

#define CW_MEMORY_LIMIT 0x1000000 /* 512 in Q15, where an LSTM's memory saturates */

typedef struct {
    const cw_affine *from_input; /* `size` rows for each gate in turn */
    const cw_affine *from_state;
    const cw_lookup *logistic;
    uint32_t steps;
    uint32_t size;               /* units */
    int32_t lstm;                /* or else a GRU */
    int32_t backwards;           /* from the last step to the first */
} cw_recurrent;

CW_INLINE int32_t cw_sigmoid(int32_t sum, const cw_recurrent *cell)
{
    return cw_lookup16_one(sum, cell->logistic->knots16, cell->logistic);
}

CW_INLINE int32_t cw_tanh(int32_t sum, const cw_recurrent *cell)
{
    return (2 * cw_sigmoid(2 * sum, cell)) - INT16_MAX;
}

/* A value times a gate, in the value's format. */
CW_INLINE int32_t cw_gated(int32_t gate, int32_t value)
{
    return (int32_t)cw_shift64((int64_t)gate * value, 15u);
}

/* One unit's new state. x and h point at its first gate's sums from the input and from the state. */
CW_INLINE int32_t cw_lstm_unit(const int32_t *x, const int32_t *h, int32_t *memory, const cw_recurrent *cell)
{
    const uint32_t size = cell->size;
    const int32_t input_gate = cw_sigmoid(x[0] + h[0], cell);
    const int32_t output_gate = cw_sigmoid(x[size] + h[size], cell);
    const int32_t kept = cw_gated(cw_sigmoid(x[2u * size] + h[2u * size], cell), *memory);
    const int32_t added = cw_gated(input_gate, cw_tanh(x[3u * size] + h[3u * size], cell));

    *memory = cw_clamp32(kept + added, -CW_MEMORY_LIMIT, CW_MEMORY_LIMIT);
    return cw_gated(output_gate, cw_tanh(cw_shift32(*memory, 2u), cell));
}

/* The same for a GRU, whose memory is its last state. */
CW_INLINE int32_t cw_gru_unit(const int32_t *x, const int32_t *h, int32_t *memory, const cw_recurrent *cell)
{
    const uint32_t size = cell->size;
    const int32_t update = cw_sigmoid(x[0] + h[0], cell);
    const int32_t reset = cw_sigmoid(x[size] + h[size], cell);
    const int32_t candidate = cw_tanh(x[2u * size] + cw_gated(reset, h[2u * size]), cell);

    *memory = cw_clamp32(candidate + cw_gated(update, *memory - candidate), -INT16_MAX, INT16_MAX);
    return *memory;
}

/* `work` has room for both layers' sums and twice the size, and `packed` for the wider of their inputs. */
CW_INLINE void cw_recur(int32_t *out, const int32_t *in, int32_t *work, int16_t *packed, const cw_recurrent *cell)
{
    int32_t *input_sums = work;
    int32_t *state_sums = &input_sums[cell->from_input->rows];
    int32_t *state = &state_sums[cell->from_input->rows];
    int32_t *memory = &state[cell->size];

    cw_zero(state, 2u * cell->size);
    CW_ROLLED
    for (uint32_t done = 0u; done < cell->steps; done++) {
        const uint32_t step = (cell->backwards != 0) ? ((cell->steps - 1u) - done) : done;
        cw_affine16(input_sums, &in[step * cell->from_input->columns], packed, cell->from_input);
        cw_affine16(state_sums, state, packed, cell->from_state);
        CW_ROLLED
        for (uint32_t i = 0u; i < cell->size; i++) {
            if (cell->lstm != 0) {
                state[i] = cw_lstm_unit(&input_sums[i], &state_sums[i], &memory[i], cell);
            } else {
                state[i] = cw_gru_unit(&input_sums[i], &state_sums[i], &memory[i], cell);
            }
            out[(step * cell->size) + i] = state[i];
        }
    }
}

#endif
