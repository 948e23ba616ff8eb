/* Brings samples at even steps of crank angle to even steps of time, so that a bin of their FFT is the same frequency
 * at any speed.
 *
 * The mean over a step of time is the rise of the samples' running sum, which is interpolated between them. That
 * averages away most of what would alias. The output is the change from one mean to the next: the block's slow motion
 * is by far the loudest, and would otherwise leak into every bin from the window's two ends.
 *
 * Formats: running sums are counts in Q3. Positions and steps are samples in Q12. Outputs are counts times the gain.
 */
#ifndef CW_RETIME_H
#define CW_RETIME_H

#include "cw_arith.h"

#define CW_SHORTEST_STEP 1280  /* so that its reciprocal fits 31 bits */
#define CW_LONGEST_STEP 262144 /* 64 samples */
#define CW_SUMS_A_ROUND 8u

/* sums[i] is the sum of the i samples from `start` on. The frame's first sample has the number `position`. */
CW_INLINE void cw_running_sum_frame(int32_t *sums, const int16_t *frame, uint32_t position, uint32_t count,
                                    uint32_t start, uint32_t stop)
{
    const uint32_t first = (position > start) ? position : start;
    const uint32_t end = ((position + count) < stop) ? (position + count) : stop;

    if (first < end) {
        const int16_t *x = &frame[first - position];
        int32_t *next = &sums[(first - start) + 1u];
        int32_t sum = sums[first - start];
        CW_ROLLED
        for (uint32_t group = (end - first) / CW_SUMS_A_ROUND; group > 0u; group--) {
            CW_UNROLL_ALL
            for (uint32_t i = 0u; i < CW_SUMS_A_ROUND; i++) {
                sum += 8 * (int32_t)x[i];
                CW_OPAQUE(sum);
                next[i] = sum;
            }
            x = &x[CW_SUMS_A_ROUND];
            next = &next[CW_SUMS_A_ROUND];
        }
        CW_ROLLED
        for (uint32_t i = 0u; i < ((end - first) % CW_SUMS_A_ROUND); i++) {
            sum += 8 * (int32_t)x[i];
            next[i] = sum;
        }
    }
}

typedef struct {
    const uint16_t *places; /* where each output goes */
    uint32_t count;         /* of outputs */
    uint32_t samples;       /* that the running sum spans */
    int32_t step_at_1_rpm;  /* in 2^-16 of a step's own format */
    int32_t limit;          /* changes saturate at -limit and limit - 1 counts */
    int32_t gain;
} cw_retiming;

CW_INLINE int32_t cw_sum_at(const int32_t *sums, uint32_t position)
{
    const int32_t *pair = &sums[position >> 12u];
    const uint32_t fraction = (position & 0xFFFu) << 19u; /* Q31 */

    return cw_mac_q32(pair[0], 2 * (pair[1] - pair[0]), (int32_t)fraction);
}

/* Outputs past the last sample are 0. */
CW_INLINE void cw_retime(int32_t *out, const int32_t *sums, int32_t rpm, const cw_retiming *timing)
{
    const int64_t wanted_step = cw_shift64((int64_t)rpm * timing->step_at_1_rpm, 16u);
    const int32_t step = cw_clamp64(wanted_step, CW_SHORTEST_STEP, CW_LONGEST_STEP);
    const int32_t reciprocal = (33554432 / step) * 65536; /* 2^41 / step: from a Q3 sum to a mean, in Q32 */
    const uint32_t end = timing->samples << 12u;
    const int32_t steps = (int32_t)((end - 1u) / (uint32_t)step); /* that end among the samples */
    const uint32_t heard = (uint32_t)cw_clamp32(steps - 1, 0, (int32_t)timing->count);
    uint32_t position = (uint32_t)step;
    int32_t sum = (position < end) ? cw_sum_at(sums, position) : 0;
    int32_t rise = sum - sums[0];

    CW_UNROLL_THREE
    for (uint32_t i = 0u; i < heard; i++) {
        position += (uint32_t)step;
        CW_OPAQUE(position); /* or the compiler keeps a multiple of it for each use, and runs out of registers */
        const int32_t next_sum = cw_sum_at(sums, position);
        const int32_t next_rise = next_sum - sum;
        const int32_t change = cw_mul_q32(next_rise - rise, reciprocal);
        out[timing->places[i]] = cw_clamp32(change, -timing->limit, timing->limit - 1) * timing->gain;
        sum = next_sum;
        rise = next_rise;
    }
    CW_ROLLED
    for (uint32_t i = heard; i < timing->count; i++) {
        out[timing->places[i]] = 0;
    }
}

#endif
