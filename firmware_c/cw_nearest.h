/* The votes of the k nearest points. Of two points equally far, the earlier one is nearer.
 *
 * Formats: counted votes are whole numbers. Weighted votes are shares in Q30.
 */
#ifndef CW_NEAREST_H
#define CW_NEAREST_H

#include "cw_distance.h"
#include "cw_sqrt.h"

#define CW_FULL_WEIGHT 32768u     /* of the nearest neighbour */
#define CW_ALL_VOTES 0x40000000u

typedef struct {
    const cw_points *points;
    const int16_t *labels; /* the class of each point */
    uint32_t k;
    uint32_t classes;
    uint32_t boost;        /* squared distances times 2^boost are below 2^62, and give finer roots */
} cw_voters;

/* Fills `distances` and `labels` with those of the k nearest points, nearest first. */
CW_INLINE void cw_nearest(int64_t *distances, int32_t *labels, const int32_t *in, const int16_t *packed,
                          const cw_voters *voters)
{
    const uint32_t k = voters->k;

    CW_ROLLED
    for (uint32_t i = 0u; i < voters->points->count; i++) {
        const int64_t distance = cw_distance(in, packed, voters->points, i);
        if ((i < k) || (distance < distances[k - 1u])) {
            uint32_t place = (i < k) ? i : (k - 1u);
            CW_ROLLED
            while ((place > 0u) && (distance < distances[place - 1u])) {
                distances[place] = distances[place - 1u];
                labels[place] = labels[place - 1u];
                place--;
            }
            distances[place] = distance;
            labels[place] = voters->labels[i];
        }
    }
}

CW_INLINE void cw_count_votes(int32_t *votes, const int32_t *labels, const cw_voters *voters)
{
    cw_zero(votes, voters->classes);
    CW_ROLLED
    for (uint32_t i = 0u; i < voters->k; i++) {
        votes[labels[i]] += 1;
    }
}

/* Votes of 1 / distance, scaled to add up to about CW_ALL_VOTES. Points at no distance take all the votes. */
CW_INLINE void cw_weigh_votes(int32_t *votes, const int32_t *labels, const int64_t *distances,
                              const cw_voters *voters)
{
    const uint32_t nearest = (uint32_t)cw_sqrt((uint64_t)distances[0] << voters->boost);
    uint32_t total = 0u;

    cw_zero(votes, voters->classes);
    CW_ROLLED
    for (uint32_t i = 0u; i < voters->k; i++) {
        const uint32_t root = (uint32_t)cw_sqrt_inline((uint64_t)distances[i] << voters->boost);
        const uint32_t drop = cw_bit_length(root >> 16u); /* so that the division fits 32 bits */
        const uint32_t weight = (root == 0u) ? CW_FULL_WEIGHT : (((nearest >> drop) * CW_FULL_WEIGHT) / (root >> drop));
        votes[labels[i]] += (int32_t)weight;
        total += weight;
    }
    const uint32_t factor = CW_ALL_VOTES / ((total == 0u) ? 1u : total);
    for (uint32_t i = 0u; i < voters->classes; i++) {
        votes[i] *= (int32_t)factor;
    }
}

#endif
