/* An in-place complex FFT on int32_t.
 *
 * The points lie in an array with one axis for each prime factor's power, and each axis is transformed by
 * decimation in frequency. No twiddle factors are needed between axes (Good and Thomas), so the input and the
 * result are both in orders of their own, which the generator's tables know. Real and imaginary parts alternate.
 *
 * Formats: points are int32_t. Twiddle factors are Q15 and are applied as Q16, so a pass that has them also halves
 * its output. The first pass divides its input by the power of two that leaves room for the remaining growth.
 */
#ifndef CW_FFT_H
#define CW_FFT_H

#include "cw_arith.h"

#define CW_SIN60_LESS_1 (-8780)     /* Q16, like the rest */
#define CW_MINUS_QUARTER (-16384)
#define CW_ROOT5_BY_4_LESS_1 (-28900)
#define CW_SIN36_LESS_1 (-27015)
#define CW_SIN72_LESS_SIN36 (23807)
#define CW_2_LESS_SIN72_SIN36 (30222)

/* Changes one Q32 factor for another that is given in Q16. Arm then needs to set only the upper half. */
#if CW_DSP
#define CW_NEXT_FACTOR(factor, q16) __asm__ volatile("movt %0, %1" : "+r"(factor) : "i"((q16) & 0xFFFF))
#else
#define CW_NEXT_FACTOR(factor, q16) ((factor) = (q16) * 65536)
#endif

typedef struct {
    uint32_t points;
    uint32_t radix;
    uint32_t turns;  /* butterflies that differ in their twiddles; 1 in an axis's last pass, which has none */
    uint32_t stride; /* points from one place on this axis to the next */
    uint32_t shift;  /* of the input */
    const int32_t *twiddles; /* radix - 1 cosines and sines, times 2^16, for each turn but the first */
} cw_fft_pass;

typedef struct {
    int32_t re;
    int32_t im;
} cw_complex;

CW_INLINE cw_complex cw_complex_of(int32_t re, int32_t im)
{
    cw_complex z;

    z.re = re;
    z.im = im;
    return z;
}

CW_INLINE cw_complex cw_plus(cw_complex a, cw_complex b)
{
    return cw_complex_of(a.re + b.re, a.im + b.im);
}

CW_INLINE cw_complex cw_minus(cw_complex a, cw_complex b)
{
    return cw_complex_of(a.re - b.re, a.im - b.im);
}

/* sum + z * factor / 2^32 */
CW_INLINE cw_complex cw_plus_scaled(cw_complex sum, cw_complex z, int32_t factor)
{
    const int32_t re = cw_mac_q32(sum.re, z.re, factor);

    return cw_complex_of(re, cw_mac_q32(sum.im, z.im, factor));
}

/* Has a value worked out by this point, which lets go of those that it came from and so frees their registers. */
CW_INLINE cw_complex cw_settled(cw_complex z)
{
    cw_complex settled = z;

    CW_TOGETHER(settled.re, settled.im);
    return settled;
}

/* Values from one point of a butterfly to the next. */
CW_INLINE uint32_t cw_fft_step(const cw_fft_pass *pass)
{
    return 2u * pass->turns * pass->stride;
}

/* Where a butterfly's points lie, and how its outputs are turned. */
typedef struct {
    int32_t *z;
    const cw_fft_pass *pass;
    const int32_t *twiddles;
    int32_t turned; /* at 0, all its twiddles are 1 */
} cw_fft_outputs;

/* Point j of a butterfly. Arm moves both its parts in one instruction, but only within 1020 bytes of a register. */
CW_INLINE int32_t *cw_fft_point(const cw_fft_outputs *at, uint32_t j)
{
    const uint32_t offset = cw_fft_step(at->pass) * j;
    int32_t *point = &at->z[offset];

    if (offset > 255u) {
        CW_OWN_REGISTER(point);
    }
    return point;
}

CW_INLINE cw_complex cw_fft_load(const cw_fft_outputs *at, uint32_t j)
{
    const int32_t *point = cw_fft_point(at, j);
    int32_t re = point[0];
    int32_t im = point[1];

    CW_TOGETHER(re, im);
    re = cw_scale_down(re, at->pass->shift);
    return cw_complex_of(re, cw_scale_down(im, at->pass->shift));
}

CW_INLINE void cw_fft_store(const cw_fft_outputs *outputs, uint32_t q, cw_complex value)
{
    int32_t *to = cw_fft_point(outputs, q);
    int32_t re = value.re;
    int32_t im = value.im;

    if (outputs->pass->turns == 1u) {
        /* no twiddles, so no halving */
    } else if ((q == 0u) || (outputs->turned == 0)) {
        re = cw_scale_down(re, 1u);
        im = cw_scale_down(im, 1u);
    } else {
        CW_RELOAD();
        int32_t cosine = outputs->twiddles[(2u * q) - 2u];
        int32_t sine = outputs->twiddles[(2u * q) - 1u];
        CW_TOGETHER(cosine, sine);
        re = cw_mac_q32(cw_mul_q32(value.re, cosine), value.im, sine);
        im = cw_msub_q32(cw_mul_q32(value.im, cosine), value.re, sine);
    }
    CW_TOGETHER(re, im);
    to[0] = re;
    to[1] = im;
}

/* Output q is even - i * odd, and output radix - q is even + i * odd. */
CW_INLINE void cw_fft_store_mirrored(const cw_fft_outputs *outputs, uint32_t q, cw_complex even, cw_complex odd)
{
    const cw_complex lower = cw_settled(cw_complex_of(even.re + odd.im, even.im - odd.re));
    const cw_complex upper = cw_settled(cw_complex_of(even.re - odd.im, even.im + odd.re));

    cw_fft_store(outputs, q, lower);
    cw_fft_store(outputs, outputs->pass->radix - q, upper);
}

/* The sum and the difference of points j and k. */
CW_INLINE void cw_fft_fold(cw_complex *sum, cw_complex *difference, const cw_fft_outputs *at, uint32_t j, uint32_t k)
{
    const cw_complex a = cw_fft_load(at, j);
    const cw_complex b = cw_fft_load(at, k);

    *sum = cw_settled(cw_plus(a, b));
    *difference = cw_settled(cw_minus(a, b));
}

CW_INLINE void cw_fft_radix2(const cw_fft_outputs *at)
{
    cw_complex sum;
    cw_complex difference;

    cw_fft_fold(&sum, &difference, at, 0u, 1u);
    cw_fft_store(at, 0u, sum);
    cw_fft_store(at, 1u, difference);
}

/* value - other / 2, with the half rounded. */
CW_INLINE int32_t cw_less_half(int32_t value, int32_t other)
{
#if CW_DSP
    return cw_smmla(other, INT32_MIN, value);
#else
    return value - cw_scale_down(other, 1u);
#endif
}

CW_INLINE void cw_fft_radix3(const cw_fft_outputs *at)
{
    cw_complex sum;
    cw_complex difference;

    cw_fft_fold(&sum, &difference, at, 1u, 2u);
    const cw_complex first = cw_fft_load(at, 0u);
    const int32_t even_re = cw_less_half(first.re, sum.re);
    const cw_complex even = cw_complex_of(even_re, cw_less_half(first.im, sum.im));
    cw_fft_store(at, 0u, cw_plus(first, sum));
    cw_fft_store_mirrored(at, 1u, even, cw_plus_scaled(difference, difference, CW_SIN60_LESS_1 * 65536));
}

CW_INLINE void cw_fft_radix4(const cw_fft_outputs *at)
{
    cw_complex evens;
    cw_complex even;
    cw_complex odds;
    cw_complex odd;

    cw_fft_fold(&evens, &even, at, 0u, 2u);
    cw_fft_fold(&odds, &odd, at, 1u, 3u);
    cw_fft_store(at, 0u, cw_plus(evens, odds));
    cw_fft_store(at, 2u, cw_minus(evens, odds));
    cw_fft_store_mirrored(at, 1u, even, odd);
}

/* Four multiplications a part, in an order that keeps few values alive. */
CW_INLINE void cw_fft_radix5(const cw_fft_outputs *at)
{
    cw_complex outer_sum;
    cw_complex outer;
    cw_complex inner_sum;
    cw_complex inner;

    cw_fft_fold(&outer_sum, &outer, at, 1u, 4u);
    cw_fft_fold(&inner_sum, &inner, at, 2u, 3u);
    int32_t factor = CW_SIN36_LESS_1 * 65536;
    const cw_complex both = cw_plus(outer, inner);
    const cw_complex shared = cw_plus_scaled(both, both, factor);
    CW_NEXT_FACTOR(factor, CW_SIN72_LESS_SIN36);
    const cw_complex odd1 = cw_plus_scaled(shared, outer, factor);
    const cw_complex rest = cw_settled(cw_minus(shared, cw_plus(inner, inner)));
    CW_NEXT_FACTOR(factor, CW_2_LESS_SIN72_SIN36);
    const cw_complex odd2 = cw_plus_scaled(rest, inner, factor);

    const cw_complex sum = cw_settled(cw_plus(outer_sum, inner_sum));
    const cw_complex gap = cw_settled(cw_minus(outer_sum, inner_sum));
    CW_NEXT_FACTOR(factor, CW_ROOT5_BY_4_LESS_1);
    const cw_complex spread = cw_plus_scaled(gap, gap, factor);
    const cw_complex first = cw_fft_load(at, 0u);
    const cw_complex total = cw_settled(cw_plus(first, sum));
    const cw_complex quarter = cw_complex_of(cw_shift32(-sum.re, 2u), cw_shift32(-sum.im, 2u));
    CW_NEXT_FACTOR(factor, CW_MINUS_QUARTER);
    const cw_complex centre = (CW_DSP != 0) ? cw_plus_scaled(first, sum, factor) : cw_plus(first, quarter);
    cw_fft_store(at, 0u, total);

    const cw_complex even1 = cw_settled(cw_plus(centre, spread));
    const cw_complex even2 = cw_settled(cw_minus(centre, spread));
    cw_fft_store_mirrored(at, 1u, even1, odd1);
    cw_fft_store_mirrored(at, 2u, even2, odd2);
}

CW_INLINE void cw_fft_butterfly(int32_t *z, const cw_fft_pass *pass, const int32_t *twiddles, int32_t turned)
{
    const cw_fft_outputs at = {.z = z, .pass = pass, .twiddles = twiddles, .turned = turned};

    if (pass->radix == 2u) {
        cw_fft_radix2(&at);
    } else if (pass->radix == 3u) {
        cw_fft_radix3(&at);
    } else if (pass->radix == 4u) {
        cw_fft_radix4(&at);
    } else {
        cw_fft_radix5(&at);
    }
}

/* Every butterfly that has these twiddles. z is the first one's first point.
 *
 * They lie in rows, one to a block. Where a block has only one, they all make one row, which is a quicker loop.
 */
CW_INLINE void cw_fft_turn(int32_t *z, const cw_fft_pass *pass, const int32_t *twiddles, int32_t turned)
{
    const uint32_t block = pass->radix * cw_fft_step(pass);
    const uint32_t blocks = (2u * pass->points) / block;
    uint32_t rows = blocks;
    uint32_t row_length = pass->stride;
    uint32_t spacing = 2u;
    int32_t *first = z;

    if ((pass->stride == 1u) && (turned == 0)) {
        rows = 1u;
        row_length = blocks;
        spacing = block;
    }
    CW_ROLLED
    for (;;) {
        CW_OPAQUE(first);
        const int32_t *end = &first[row_length * spacing];
        CW_ROLLED
        do {
            cw_fft_butterfly(first, pass, twiddles, turned);
            first = &first[spacing];
            if (row_length > 1u) {
                CW_OPAQUE(first);
            }
        } while (first != end);
        rows--;
        if (rows == 0u) {
            break;
        }
        first = &first[block - (row_length * spacing)];
    }
}

/* One pass of radix 2 to 5. */
CW_INLINE void cw_fft(int32_t *points, const cw_fft_pass *pass)
{
    int32_t *z = points;

    CW_SETTLED(z); /* or an M0 spends a register on their offset in the state */
    cw_fft_turn(z, pass, pass->twiddles, 0);
    CW_ROLLED
    for (uint32_t turn = 1u; turn < pass->turns; turn++) {
        const int32_t *twiddles = &pass->twiddles[2u * (pass->radix - 1u) * (turn - 1u)];
        CW_OPAQUE(twiddles);
        cw_fft_turn(&z[2u * pass->stride * turn], pass, twiddles, 1);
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
