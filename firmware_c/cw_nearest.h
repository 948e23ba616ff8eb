/* The votes of the k nearest points. Of two points equally far, the earlier one is nearer. */
#ifndef CW_NEAREST_H
#define CW_NEAREST_H

#include "cw_distance.h"
#include "cw_sqrt.h"

/* Fills `distances` and `labels` with those of the k nearest points, nearest first. */
CW_INLINE void cw_nearest(int64_t *distances, int32_t *labels, uint32_t k, const int32_t *in,
                          const int16_t *packed, const cw_points *points, const int16_t *classes)
{
    CW_ROLLED
    for (uint32_t i = 0u; i < points->count; i++) {
        const int64_t distance = cw_distance(in, packed, points, i);
        if ((i < k) || (distance < distances[k - 1u])) {
            uint32_t place = (i < k) ? i : (k - 1u);
            CW_ROLLED
            while ((place > 0u) && (distance < distances[place - 1u])) {
                distances[place] = distances[place - 1u];
                labels[place] = labels[place - 1u];
                place--;
            }
            distances[place] = distance;
            labels[place] = classes[i];
        }
    }
}

CW_INLINE void cw_count_votes(int32_t *votes, uint32_t count, const int32_t *labels, uint32_t k)
{
    cw_zero(votes, count);
    CW_ROLLED
    for (uint32_t i = 0u; i < k; i++) {
        votes[labels[i]] += 1;
    }
}

/* Votes of 1 / distance, scaled to add up to about 2^30. Points at no distance take all the votes.
 * Squared distances times 2^boost are below 2^62.
 */
CW_INLINE void cw_weigh_votes(int32_t *votes, uint32_t count, const int32_t *labels, const int64_t *distances,
                              uint32_t k, uint32_t boost)
{
    const uint32_t nearest = (uint32_t)cw_sqrt((uint64_t)distances[0] << boost);
    uint32_t total = 0u;

    cw_zero(votes, count);
    CW_ROLLED
    for (uint32_t i = 0u; i < k; i++) {
        const uint32_t root = (uint32_t)cw_sqrt((uint64_t)distances[i] << boost);
        const uint32_t drop = cw_bit_length(root >> 16u);
        const uint32_t weight = (root == 0u) ? 32768u : (((nearest >> drop) << 15u) / (root >> drop));
        votes[labels[i]] += (int32_t)weight;
        total += weight;
    }
    const uint32_t factor = 0x40000000u / ((total == 0u) ? 1u : total);
    for (uint32_t i = 0u; i < count; i++) {
        votes[i] *= (int32_t)factor;
    }
}

#endif
