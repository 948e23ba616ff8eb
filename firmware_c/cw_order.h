/* Statistics of rank: median, mode, range and interquartile range.
 *
 * Formats: inputs fit 16 bits. Outputs are Q2, quarters of the input's unit.
 *
 * A radix sort takes the same time for any values. Quartiles are interpolated linearly, and of equally common
 * values the least is the mode.
 */
#ifndef CW_ORDER_H
#define CW_ORDER_H

#include "cw_arith.h"

/* One stable pass on a byte of values that fit 16 bits. places has room for 256. */
CW_CODE_SECTION static inline void cw_order_pass(int32_t *to, const int32_t *from, uint32_t count, int32_t *places,
                                                 uint32_t shift)
{
    int32_t before = 0;

    cw_zero(places, 256u);
    for (uint32_t i = 0u; i < count; i++) {
        places[((uint32_t)(from[i] + 32768) >> shift) & 255u] += 1;
    }
    for (uint32_t digit = 0u; digit < 256u; digit++) {
        const int32_t with_digit = places[digit];
        places[digit] = before;
        before += with_digit;
    }
    for (uint32_t i = 0u; i < count; i++) {
        int32_t *place = &places[((uint32_t)(from[i] + 32768) >> shift) & 255u];
        to[*place] = from[i];
        *place += 1;
    }
}

/* The value below which so many quarters of the values lie, in Q2. */
CW_INLINE int32_t cw_quartile(const int32_t *sorted, uint32_t count, uint32_t quarters)
{
    const uint32_t place = quarters * (count - 1u);
    const int32_t below = sorted[place / 4u];

    return (4 * below) + ((sorted[(place + 3u) / 4u] - below) * (int32_t)(place % 4u));
}

/* `values` is sorted in place. spare has room for count + 256. */
CW_INLINE void cw_order(int32_t *values, uint32_t count, int32_t *spare)
{
    uint32_t run = 0u;
    uint32_t longest = 0u;
    int32_t mode = 0;
    int32_t previous = INT32_MAX;

    cw_order_pass(spare, values, count, &spare[count], 0u);
    cw_order_pass(values, spare, count, &spare[count], 8u);
    CW_ROLLED
    for (uint32_t i = 0u; i < count; i++) {
        run = (values[i] == previous) ? (run + 1u) : 1u;
        previous = values[i];
        mode = (run > longest) ? previous : mode;
        longest = (run > longest) ? run : longest;
    }
    const int32_t median = cw_quartile(values, count, 2u);
    const int32_t range = 4 * (values[count - 1u] - values[0]);
    const int32_t middle_half = cw_quartile(values, count, 3u) - cw_quartile(values, count, 1u);
    values[0] = median;
    values[1] = 4 * mode;
    values[2] = range;
    values[3] = middle_half;
}

#endif
