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
    const cw_affine *from_reset; /* a GRU that resets first has its candidate's rows here; or else null */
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

CW_INLINE int32_t cw_gru_reset(const int32_t *x, const int32_t *h, const cw_recurrent *cell)
{
    return cw_sigmoid(x[cell->size] + h[cell->size], cell);
}

/* The same for a GRU, whose memory is its last state. */
CW_INLINE int32_t cw_gru_unit(const int32_t *x, const int32_t *h, int32_t *memory, const cw_recurrent *cell)
{
    const uint32_t size = cell->size;
    const int32_t update = cw_sigmoid(x[0] + h[0], cell);
    int32_t recalled = h[2u * size];

    if (cell->from_reset == CW_NULL) {
        recalled = cw_gated(cw_gru_reset(x, h, cell), recalled);
    }
    const int32_t candidate = cw_tanh(x[2u * size] + recalled, cell);
    *memory = cw_clamp32(candidate + cw_gated(update, *memory - candidate), -INT16_MAX, INT16_MAX);
    return *memory;
}

/* `work` has room for the sums from the input and from the state, and for the memory.
 * `vectors` has room for the state and then for the wider of a state and a step, each padded.
 */
CW_INLINE void cw_recur(int32_t *out, const int32_t *in, int32_t *work, int16_t *vectors, const cw_recurrent *cell)
{
    const uint32_t size = cell->size;
    const uint32_t width = cell->from_input->columns;
    int32_t *input_sums = work;
    int32_t *state_sums = &input_sums[cell->from_input->rows];
    int32_t *memory = &state_sums[cell->from_input->rows];
    int16_t *state = vectors;
    int16_t *operand = &vectors[cw_padded(size)];

    cw_zero(memory, size);
    cw_fill16(state, cw_padded(size), 0);
    CW_ROLLED
    for (uint32_t done = 0u; done < cell->steps; done++) {
        const uint32_t step = (cell->backwards != 0) ? ((cell->steps - 1u) - done) : done;
        cw_narrow(operand, &in[step * width], width);
        cw_pad_vector(operand, width);
        cw_dense(cw_to32(input_sums), operand, cell->from_input);
        cw_dense(cw_to32(state_sums), state, cell->from_state);

        if (cell->from_reset != CW_NULL) {
            CW_ROLLED
            for (uint32_t i = 0u; i < size; i++) {
                operand[i] = (int16_t)cw_gated(cw_gru_reset(&input_sums[i], &state_sums[i], cell), state[i]);
            }
            cw_pad_vector(operand, size);
            cw_dense(cw_to32(&state_sums[2u * size]), operand, cell->from_reset);
        }

        CW_ROLLED
        for (uint32_t i = 0u; i < size; i++) {
            const int32_t next = (cell->lstm != 0) ? cw_lstm_unit(&input_sums[i], &state_sums[i], &memory[i], cell)
                                                   : cw_gru_unit(&input_sums[i], &state_sums[i], &memory[i], cell);
            state[i] = (int16_t)next;
            out[(step * size) + i] = next;
        }
    }
}

#endif
