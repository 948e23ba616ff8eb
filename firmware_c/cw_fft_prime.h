/* An FFT pass for a prime factor above 5, by the definition of the DFT. It costs `radix` complex
 * multiplications a point, and halves its output once more than the other passes.
 */
#ifndef CW_FFT_PRIME_H
#define CW_FFT_PRIME_H

#include "cw_fft.h"

/* roots has the Q15 cosine and sine of each radix-th of a turn; scratch holds radix complex values. */
static inline void cw_fft_prime_pass(int32_t *z, uint32_t points, uint32_t radix, uint32_t span,
                                     const int16_t *twiddles, const int16_t *roots, int32_t *scratch)
{
    for (uint32_t block = 0u; block < points; block += radix * span) {
        for (uint32_t k = 0u; k < span; k++) {
            int32_t *butterfly = &z[2u * (block + k)];
            for (uint32_t j = 0u; j < radix; j++) {
                cw_copy(&scratch[2u * j], &butterfly[2u * span * j], 2u);
            }
            for (uint32_t q = 0u; q < radix; q++) {
                int32_t re = 0;
                int32_t im = 0;
                uint32_t turn = 0u;
                for (uint32_t j = 0u; j < radix; j++) {
                    const int32_t *x = &scratch[2u * j];
                    const int16_t *root = &roots[2u * turn];
                    re = cw_mac_q16(cw_mac_q16(re, x[0], root[0]), x[1], root[1]);
                    im = cw_msub_q16(cw_mac_q16(im, x[1], root[0]), x[0], root[1]);
                    turn = ((turn + q) >= radix) ? ((turn + q) - radix) : (turn + q);
                }
                cw_fft_store(butterfly, span, &twiddles[2u * (radix - 1u) * k], q, re, im);
            }
        }
    }
}

#endif
