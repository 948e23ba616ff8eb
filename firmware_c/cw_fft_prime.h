/* An FFT pass for a prime factor above 5, by the definition of the DFT. It costs `radix` complex
 * multiplications a point, and halves its output once more than the other passes.
 *
 * Formats: as in the other passes. The roots of unity are Q15.
 */
#ifndef CW_FFT_PRIME_H
#define CW_FFT_PRIME_H

#include "cw_fft.h"

/* roots has the Q15 cosine and sine of each radix-th of a turn; scratch holds radix complex values. */
CW_CODE_SECTION static inline void cw_fft_prime_butterfly(int32_t *z, const cw_fft_pass *pass, uint32_t turn,
                                                          const int16_t *roots, int32_t *scratch)
{
    const uint32_t radix = pass->radix;
    const int32_t *twiddles = (turn == 0u) ? z : &pass->twiddles[2u * (radix - 1u) * (turn - 1u)];
    const cw_fft_outputs at = {.z = z, .pass = pass, .twiddles = twiddles, .turned = (turn == 0u) ? 0 : 1};

    for (uint32_t j = 0u; j < radix; j++) {
        const cw_complex point = cw_fft_load(&at, j);
        scratch[2u * j] = point.re;
        scratch[(2u * j) + 1u] = point.im;
    }
    for (uint32_t q = 0u; q < radix; q++) {
        int32_t re = 0;
        int32_t im = 0;
        uint32_t angle = 0u;
        for (uint32_t j = 0u; j < radix; j++) {
            const int32_t *x = &scratch[2u * j];
            const int16_t *root = &roots[2u * angle];
            re = cw_mac_q16(cw_mac_q16(re, x[0], root[0]), x[1], root[1]);
            im = cw_mac_q16(cw_mac_q16(im, x[1], root[0]), x[0], -root[1]);
            angle = ((angle + q) >= radix) ? ((angle + q) - radix) : (angle + q);
        }
        cw_fft_store(&at, q, cw_complex_of(re, im));
    }
}

CW_INLINE void cw_fft_prime(int32_t *z, const cw_fft_pass *pass, const int16_t *roots, int32_t *scratch)
{
    for (uint32_t block = 0u; block < (2u * pass->points); block += pass->radix * cw_fft_step(pass)) {
        for (uint32_t i = 0u; i < (pass->turns * pass->stride); i++) {
            cw_fft_prime_butterfly(&z[block + (2u * i)], pass, i / pass->stride, roots, scratch);
        }
    }
}

#endif
