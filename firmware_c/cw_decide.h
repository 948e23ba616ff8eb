/* From scores to a verdict: the first of the highest scores, and a confidence from 0 to 10000. */
#ifndef CW_DECIDE_H
#define CW_DECIDE_H

#include "cw_arith.h"

CW_INLINE uint32_t cw_highest(const int32_t *scores, uint32_t count)
{
    uint32_t best = 0u;

    for (uint32_t i = 1u; i < count; i++) {
        if (scores[i] > scores[best]) {
            best = i;
        }
    }
    return best;
}

/* The winner's share of a known total: score / 2^shift * multiplier / 2^16. */
CW_INLINE int32_t cw_share(int32_t score, uint32_t shift, int32_t multiplier)
{
    return cw_clamp32(cw_shift32(cw_shift32(score, shift) * multiplier, 16u), 0, 10000);
}

/* 2^15 * 2^(-gap / 2^fraction), with a cubic between the whole powers. fraction is 0 to 26. */
CW_CODE_SECTION static inline int32_t cw_odds(int32_t gap, uint32_t fraction)
{
    const uint32_t whole = (uint32_t)gap >> fraction;
    const uint32_t rest = (uint32_t)gap & (((uint32_t)1u << fraction) - 1u);
    const uint32_t q15 = (fraction > 15u) ? (uint32_t)cw_shift32((int32_t)rest, fraction - 15u)
                                          : (rest << (15u - fraction));
    const int32_t x = (int32_t)q15;
    const int32_t slope = cw_shift32((7556 - cw_shift32(1283 * x, 15u)) * x, 15u) - 22657;

    return cw_shift32(32768 + cw_shift32(slope * x, 15u), (whole > 17u) ? 17u : whole);
}

/* The winner's softmax probability, for scores in which 2^fraction doubles the odds. */
CW_INLINE int32_t cw_softmax_top(const int32_t *scores, uint32_t count, uint32_t best, uint32_t fraction)
{
    uint32_t total = 32768u;

    CW_ROLLED
    for (uint32_t rival = 0u; rival < (count - 1u); rival++) {
        const uint32_t other = (rival < best) ? rival : (rival + 1u);
        total += (uint32_t)cw_odds(scores[best] - scores[other], fraction);
    }
    const uint32_t confidence = ((10000u * 32768u) + (total / 2u)) / total;
    return (int32_t)confidence;
}

#endif
