/* Squared Euclidean distances.
 *
 * Formats: the input and the points share one scale. Distances are exact in 64 bits, in that scale squared.
 */
#ifndef CW_DISTANCE_H
#define CW_DISTANCE_H

#include "cw_affine.h"

/* Stored points, in 16 or in 32 bits. The other pointer is null. */
typedef struct {
    const int16_t *narrow; /* rows are padded to an even length */
    const int32_t *wide;
    uint32_t count;
    uint32_t columns;
} cw_points;

/* Values are within +-16383, count is even, and both vectors are aligned to four bytes. */
CW_INLINE int64_t cw_distance16(const int16_t *x, const int16_t *point, uint32_t count)
{
    int64_t sum = 0;

#if CW_DSP
    CW_UNROLL
    for (uint32_t i = 0u; i < (count / 2u); i++) {
        const int32_t gaps = cw_qsub16(((const cw_pair *)x)[i], ((const cw_pair *)point)[i]);
        sum = cw_smlald(gaps, gaps, sum);
    }
#else
    CW_UNROLL
    for (uint32_t i = 0u; i < count; i += 2u) {
        const int32_t even = (int32_t)x[i] - point[i];
        const int32_t odd = (int32_t)x[i + 1u] - point[i + 1u];
        const uint32_t squares = (uint32_t)(even * even) + (uint32_t)(odd * odd);
        sum += (int64_t)squares;
    }
#endif
    return sum;
}

CW_INLINE int64_t cw_distance32(const int32_t *x, const int32_t *point, uint32_t count)
{
    int64_t sum = 0;

    for (uint32_t i = 0u; i < count; i++) {
        const int32_t gap = x[i] - point[i];
        sum += (int64_t)gap * gap;
    }
    return sum;
}

/* To point number i. With narrow points, `packed` holds the input. */
CW_INLINE int64_t cw_distance(const int32_t *in, const int16_t *packed, const cw_points *points, uint32_t i)
{
    const uint32_t width = points->columns + (points->columns % 2u);

    return (points->narrow != CW_NULL) ? cw_distance16(packed, &points->narrow[i * width], width)
                                       : cw_distance32(in, &points->wide[i * points->columns], points->columns);
}

/* To every point, divided by 2^shift and saturated. */
CW_INLINE void cw_distances(int32_t *out, const int32_t *in, const int16_t *packed, const cw_points *points,
                            uint32_t shift)
{
    CW_ROLLED
    for (uint32_t i = 0u; i < points->count; i++) {
        const int64_t distance = cw_shift64(cw_distance(in, packed, points, i), shift);
        out[i] = (distance > INT32_MAX) ? INT32_MAX : (int32_t)distance;
    }
}

typedef struct {
    const int64_t *bias; /* one for each group, in the format of the squares after the drop */
    uint32_t groups;
    uint32_t size;       /* values in a group */
    uint32_t drop;       /* each square is divided by 2^drop */
    uint32_t shift;      /* each score is divided by 2^shift */
} cw_quadratic_form;

/* A group's sum is its bias plus its squares. Its score is how far that lies above the least sum, negated and
 * saturated: far from every class, the differences still count.
 */
CW_INLINE void cw_quadratic(int32_t *scores, const int32_t *in, int64_t *sums, const cw_quadratic_form *form)
{
    int64_t least = INT64_MAX;

    CW_ROLLED
    for (uint32_t group = 0u; group < form->groups; group++) {
        int64_t sum = form->bias[group];
        for (uint32_t i = 0u; i < form->size; i++) {
            const int32_t deviation = in[(group * form->size) + i];
            sum += cw_shift64((int64_t)deviation * deviation, form->drop);
        }
        sums[group] = sum;
        least = (sum < least) ? sum : least;
    }
    for (uint32_t group = 0u; group < form->groups; group++) {
        scores[group] = -cw_clamp64(cw_shift64(sums[group] - least, form->shift), 0, INT32_MAX);
    }
}

#endif
