/* One cylinder's misfires over a short and a long stretch of its last firings. */
#ifndef CW_MISFIRES_H
#define CW_MISFIRES_H

#include <stdbool.h>

#include "cw_arith.h"

/* The words of the state. The memory is a ring with one bit for each firing of the long stretch. */
#define CW_MISFIRES_SHORT_COUNT 0u
#define CW_MISFIRES_LONG_COUNT 1u
#define CW_MISFIRES_SHORT_EXCEEDED 2u
#define CW_MISFIRES_LONG_EXCEEDED 3u
#define CW_MISFIRES_NEXT_BIT 4u
#define CW_MISFIRES_MEMORY 5u
#define CW_MISFIRES_BITS_A_WORD 31u /* the sign bit stays clear */

CW_INLINE int32_t cw_remembered_misfire(const int32_t *words, uint32_t number)
{
    const uint32_t word = (uint32_t)words[CW_MISFIRES_MEMORY + (number / CW_MISFIRES_BITS_A_WORD)];
    const uint32_t bit = (word >> (number % CW_MISFIRES_BITS_A_WORD)) & 1u;

    return (int32_t)bit;
}

CW_INLINE void cw_count_misfires(int32_t *words, bool has_misfired, uint32_t short_firings, uint32_t long_firings,
                                 const int32_t *limits)
{
    const uint32_t newest = (uint32_t)words[CW_MISFIRES_NEXT_BIT];
    const int32_t entering = (int32_t)(has_misfired ? 1 : 0);
    const uint32_t oldest_short = ((newest + long_firings) - short_firings) % long_firings;
    const int32_t leaving_short = cw_remembered_misfire(words, oldest_short);
    const int32_t leaving_long = cw_remembered_misfire(words, newest);
    const int32_t short_count = (words[CW_MISFIRES_SHORT_COUNT] + entering) - leaving_short;
    const int32_t long_count = (words[CW_MISFIRES_LONG_COUNT] + entering) - leaving_long;
    const uint32_t place = CW_MISFIRES_MEMORY + (newest / CW_MISFIRES_BITS_A_WORD);
    const uint32_t bit = 1u << (newest % CW_MISFIRES_BITS_A_WORD);
    const uint32_t word = has_misfired ? ((uint32_t)words[place] | bit) : ((uint32_t)words[place] & ~bit);
    const uint32_t next = (newest + 1u) % long_firings;

    words[CW_MISFIRES_SHORT_COUNT] = cw_clamp32(short_count, 0, (int32_t)short_firings);
    words[CW_MISFIRES_LONG_COUNT] = cw_clamp32(long_count, 0, (int32_t)long_firings);
    words[CW_MISFIRES_SHORT_EXCEEDED] = (int32_t)((words[CW_MISFIRES_SHORT_COUNT] > limits[0]) ? 1 : 0);
    words[CW_MISFIRES_LONG_EXCEEDED] = (int32_t)((words[CW_MISFIRES_LONG_COUNT] > limits[1]) ? 1 : 0);
    words[CW_MISFIRES_NEXT_BIT] = (int32_t)next;
    words[place] = (int32_t)word;
}

#endif
