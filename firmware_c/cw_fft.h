/* An in-place, mixed-radix complex FFT on int32_t, by decimation in frequency.
 *
 * Values are interleaved, real part first, and the result is in digit-reversed order. Twiddle factors
 * are Q15 and are applied as Q16, so a pass that has them also halves its output. That is the only
 * scaling: the generator leaves the headroom that the remaining growth needs.
 */
#ifndef CW_FFT_H
#define CW_FFT_H

#include "cw_arith.h"

#define CW_SIN60_LESS_1 (-8780)     /* Q16, like the rest */
#define CW_ROOT5_BY_4_LESS_1 (-28900)
#define CW_SIN36_LESS_1 (-27015)
#define CW_SIN72_LESS_SIN36 (23807)
#define CW_2_LESS_SIN72_SIN36 (30222)

/* Stores output number q of a butterfly. span is the distance between its points; the last pass,
 * where that is 1, has no twiddles.
 */
CW_INLINE void cw_fft_store(int32_t *z, uint32_t span, const int16_t *twiddles, uint32_t q, int32_t re,
                            int32_t im)
{
    int32_t *to = &z[2u * span * q];

    if (span == 1u) {
        to[0] = re;
        to[1] = im;
    } else if (q == 0u) {
        to[0] = cw_shift32(re, 1u);
        to[1] = cw_shift32(im, 1u);
    } else {
        const int32_t cosine = twiddles[(2u * q) - 2u];
        const int32_t sine = twiddles[(2u * q) - 1u];
        to[0] = cw_mac_q16(cw_mul_q16(re, cosine), im, sine);
        to[1] = cw_msub_q16(cw_mul_q16(im, cosine), re, sine);
    }
}

CW_INLINE void cw_fft_radix2(int32_t *z, uint32_t span, const int16_t *twiddles)
{
    const int32_t re0 = z[0];
    const int32_t im0 = z[1];
    const int32_t re1 = z[2u * span];
    const int32_t im1 = z[(2u * span) + 1u];

    cw_fft_store(z, span, twiddles, 0u, re0 + re1, im0 + im1);
    cw_fft_store(z, span, twiddles, 1u, re0 - re1, im0 - im1);
}

/* One component (real or imaginary) of a butterfly: output q is even[q] - i * odd[q], and output
 * radix - q is even[q] + i * odd[q].
 */
typedef struct {
    int32_t sum;
    int32_t even1;
    int32_t odd1;
    int32_t even2;
    int32_t odd2;
} cw_fft_half;

CW_INLINE void cw_fft_half3(cw_fft_half *half, const int32_t *x, uint32_t step)
{
    const int32_t sum = x[step] + x[2u * step];
    const int32_t difference = x[step] - x[2u * step];

    half->sum = x[0] + sum;
    half->even1 = x[0] - cw_shift32(sum, 1u);
    half->odd1 = cw_mac_q16(difference, difference, CW_SIN60_LESS_1);
}

CW_INLINE void cw_fft_half4(cw_fft_half *half, const int32_t *x, uint32_t step)
{
    const int32_t evens = x[0] + x[2u * step];
    const int32_t odds = x[step] + x[3u * step];

    half->sum = evens + odds;
    half->even1 = x[0] - x[2u * step];
    half->odd1 = x[step] - x[3u * step];
    half->even2 = evens - odds;
}

CW_INLINE void cw_fft_half5(cw_fft_half *half, const int32_t *x, uint32_t step)
{
    const int32_t outer_sum = x[step] + x[4u * step];
    const int32_t outer = x[step] - x[4u * step];
    const int32_t inner_sum = x[2u * step] + x[3u * step];
    const int32_t inner = x[2u * step] - x[3u * step];
    const int32_t sum = outer_sum + inner_sum;
    const int32_t centre = x[0] - cw_shift32(sum, 2u);
    const int32_t spread = cw_mac_q16(outer_sum - inner_sum, outer_sum - inner_sum, CW_ROOT5_BY_4_LESS_1);
    const int32_t shared = cw_mac_q16(outer + inner, outer + inner, CW_SIN36_LESS_1);

    half->sum = x[0] + sum;
    half->even1 = centre + spread;
    half->even2 = centre - spread;
    half->odd1 = cw_mac_q16(shared, outer, CW_SIN72_LESS_SIN36);
    half->odd2 = cw_mac_q16(shared - (2 * inner), inner, CW_2_LESS_SIN72_SIN36);
}

CW_INLINE void cw_fft_half_of(cw_fft_half *half, const int32_t *x, uint32_t step, uint32_t radix)
{
    half->even2 = 0;
    half->odd2 = 0;
    if (radix == 3u) {
        cw_fft_half3(half, x, step);
    } else if (radix == 4u) {
        cw_fft_half4(half, x, step);
    } else {
        cw_fft_half5(half, x, step);
    }
}

CW_INLINE void cw_fft_radix345(int32_t *z, uint32_t span, const int16_t *twiddles, uint32_t radix)
{
    cw_fft_half re;
    cw_fft_half im;

    cw_fft_half_of(&re, &z[0], 2u * span, radix);
    cw_fft_half_of(&im, &z[1], 2u * span, radix);
    cw_fft_store(z, span, twiddles, 0u, re.sum, im.sum);
    cw_fft_store(z, span, twiddles, 1u, re.even1 + im.odd1, im.even1 - re.odd1);
    cw_fft_store(z, span, twiddles, radix - 1u, re.even1 - im.odd1, im.even1 + re.odd1);
    if (radix >= 4u) {
        cw_fft_store(z, span, twiddles, 2u, re.even2 + im.odd2, im.even2 - re.odd2);
    }
    if (radix == 5u) {
        cw_fft_store(z, span, twiddles, 3u, re.even2 - im.odd2, im.even2 + re.odd2);
    }
}

/* One pass of radix 2 to 5 over `points` values. twiddles has radix - 1 pairs for each of span butterflies. */
CW_INLINE void cw_fft_pass(int32_t *z, uint32_t points, uint32_t radix, uint32_t span, const int16_t *twiddles)
{
    CW_ROLLED
    for (uint32_t block = 0u; block < points; block += radix * span) {
        CW_ROLLED
        for (uint32_t k = 0u; k < span; k++) {
            int32_t *butterfly = &z[2u * (block + k)];
            const int16_t *factors = &twiddles[2u * (radix - 1u) * k];
            if (radix == 2u) {
                cw_fft_radix2(butterfly, span, factors);
            } else {
                cw_fft_radix345(butterfly, span, factors, radix);
            }
        }
    }
}

/* Makes room for the FFT's growth where the input has none. */
CW_INLINE void cw_fft_attenuate(int32_t *x, uint32_t count, uint32_t shift)
{
    for (uint32_t i = 0u; i < count; i++) {
        x[i] = cw_shift32(x[i], shift);
    }
}

/* A record of odd length cannot be packed two samples to a point, so each becomes a point of its own. */
CW_INLINE void cw_fft_spread(int32_t *z, uint32_t points)
{
    for (uint32_t i = points; i > 0u; i--) {
        z[(2u * i) - 2u] = z[i - 1u];
        z[(2u * i) - 1u] = 0;
    }
}

#endif
