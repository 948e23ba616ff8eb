/* Square root of a 64-bit value, within 0.005 % or half a unit, whichever is more.
 *
 * Formats: a value in Q(2n) gives a root in Qn.
 */
#ifndef CW_SQRT_H
#define CW_SQRT_H

#include "cw_arith.h"

/* value is below 2^62. It is scaled by a power of four into [2^30, 2^32), where a table is interpolated. */
CW_INLINE int32_t cw_sqrt_inline(uint64_t value)
{
    /* sqrt(i / 128) * 2^16 - 2^15, from i = 32. The zeros, like the masks, let an analyser see that all is in range. */
    static const uint16_t roots[129] CW_TABLE_SECTION = {
        0u, 0u, 0u, 0u, 0u, 0u, 0u, 0u, 0u, 0u, 0u, 0u, 0u, 0u, 0u, 0u,
        0u, 0u, 0u, 0u, 0u, 0u, 0u, 0u, 0u, 0u, 0u, 0u, 0u, 0u, 0u, 0u,
        0u, 508u, 1008u, 1502u, 1988u, 2467u, 2940u, 3407u, 3868u, 4323u, 4772u, 5217u,
        5656u, 6090u, 6519u, 6944u, 7364u, 7780u, 8192u, 8600u, 9003u, 9403u, 9799u, 10191u,
        10580u, 10965u, 11347u, 11726u, 12101u, 12474u, 12843u, 13209u, 13573u, 13934u, 14291u, 14647u,
        14999u, 15349u, 15697u, 16041u, 16384u, 16724u, 17062u, 17398u, 17731u, 18062u, 18391u, 18718u,
        19043u, 19366u, 19686u, 20005u, 20322u, 20637u, 20951u, 21262u, 21572u, 21879u, 22186u, 22490u,
        22793u, 23094u, 23394u, 23691u, 23988u, 24283u, 24576u, 24868u, 25158u, 25447u, 25735u, 26021u,
        26305u, 26589u, 26871u, 27151u, 27431u, 27709u, 27985u, 28261u, 28535u, 28808u, 29080u, 29351u,
        29620u, 29889u, 30156u, 30422u, 30687u, 30951u, 31214u, 31475u, 31736u, 31995u, 32254u, 32511u,
        32768u
    };
    uint32_t high = (uint32_t)(value >> 32u);
    uint32_t low = (uint32_t)value;
    uint32_t doublings = 0u;
    int32_t root = 0;

    if (high == 0u) {
        high = low;
        low = 0u;
        doublings = 16u;
        CW_OPAQUE(doublings); /* keeps this a branch, which is quicker than three selections */
    }
    if (high != 0u) {
        const uint32_t spare = (32u - cw_bit_length(high)) & 30u;
        const uint32_t mantissa = (high << spare) | ((low >> 1u) >> (31u - spare));
        const uint16_t *knot = &roots[mantissa >> 25u];
        const uint32_t fraction = (mantissa >> 10u) & 0x7FFFu;
        const uint32_t rise = (uint32_t)knot[1] - knot[0];
        const uint32_t scaled = (((uint32_t)knot[0] + 32768u) << 15u) + (rise * fraction);
        /* The root is scaled / 2^(doublings - 1). Twice that, plus one and halved, is it rounded. */
        const uint32_t shift = ((doublings + (spare / 2u)) - 1u) & 31u;
        const uint32_t rounded = (((2u * scaled) >> shift) + 1u) >> 1u;
        root = (int32_t)rounded;
    }
    return root;
}

/* The same for all but the loops where a call would count. */
CW_SHARED int32_t cw_sqrt(uint64_t value)
{
    return cw_sqrt_inline(value);
}

#endif
