/* Features of the magnitude spectrum, read straight from the FFT's scrambled, packed result.
 *
 * A bin is made from an FFT point and its mirror image. Their weights unpack the real transform and undo the
 * decimation filter's droop in one step; phase is not kept.
 *
 * Formats: weights are Q16. Powers are exact in 64 bits, and magnitudes are in the FFT's scale times the weights.
 */
#ifndef CW_BINS_H
#define CW_BINS_H

#include "cw_sqrt.h"

typedef struct {
    const int32_t *table; /* two entries a bin, each a weight * 2^16 + the number of its point */
    uint32_t count;
} cw_bins;

/* The squared magnitude, below 2^62. */
CW_INLINE uint64_t cw_bin_power(const int32_t *z, const int32_t *bin)
{
    int32_t a = bin[0];
    int32_t b = bin[1];

    CW_TOGETHER(a, b);
    int32_t place = (int32_t)((uint32_t)a & 0xFFFFu);
    int32_t mirror_place = (int32_t)((uint32_t)b & 0xFFFFu);
    CW_TOGETHER(place, mirror_place);
    const int32_t *point = &z[2 * place];
    const int32_t *mirror = &z[2 * mirror_place];
    CW_TOGETHER(point, mirror);
    int32_t re = point[0];
    int32_t im = point[1];
    CW_TOGETHER(re, im);
    re = cw_mul_q32(re, a - place);
    im = cw_mul_q32(im, a - place);
    int32_t mirror_re = mirror[0];
    int32_t mirror_im = mirror[1];
    CW_TOGETHER(mirror_re, mirror_im);
    re = cw_mac_q32(re, mirror_im, b - mirror_place);
    return cw_squares(re, cw_mac_q32(im, mirror_re, b - mirror_place));
}

/* The three best stay in memory, since they seldom change and the loop needs its registers. */
CW_INLINE void cw_bins_rank(volatile int64_t *best, int64_t power)
{
    if (power > best[2]) {
        const int64_t second = best[1];
        best[2] = (power > second) ? second : power;
        if (power > second) {
            const int64_t first = best[0];
            best[1] = (power > first) ? first : power;
            best[0] = (power > first) ? power : first;
        }
    }
}

/* The magnitudes of the three largest local maxima, largest first, or 0 where there are fewer.
 * The first and last of the bins serve only as neighbours.
 */
CW_INLINE void cw_bins_peaks(int32_t *peaks, int64_t *best, const int32_t *z, const cw_bins *bins)
{
    const int32_t *bin = bins->table;
    int64_t previous = INT64_MAX;
    int32_t rising = 0;

    best[0] = 0;
    best[1] = 0;
    best[2] = 0;
    CW_ROLLED
    for (uint32_t i = 0u; i < bins->count; i++) {
        const int64_t power = (int64_t)cw_bin_power(z, bin);
        if (power > previous) {
            rising = 1;
        } else if (rising != 0) {
            rising = 0;
            cw_bins_rank(best, previous);
        } else {
            /* still falling */
        }
        previous = power;
        bin = &bin[2];
    }
    CW_ROLLED
    for (uint32_t i = 0u; i < 3u; i++) {
        peaks[i] = cw_sqrt((uint64_t)best[i]);
    }
}

/* The sum of the bins' magnitudes, divided by 2^shift. */
CW_INLINE int32_t cw_bins_sum(const int32_t *z, const cw_bins *bins, uint32_t shift)
{
    int64_t sum = 0;

    CW_ROLLED
    for (uint32_t i = 0u; i < bins->count; i++) {
        sum += cw_sqrt(cw_bin_power(z, &bins->table[2u * i]));
    }
    return (int32_t)cw_shift64(sum, shift);
}

typedef struct {
    const cw_bins *bins;
    const int32_t *widths; /* how many of the bins, in turn, each band has */
    uint32_t count;        /* of bands */
    uint32_t pieces;       /* spectra, one after another */
    uint32_t piece_length; /* values in each */
    uint32_t shift;        /* each bin's power is divided by 2^shift */
} cw_bands;

/* The root of each band's power, over its bins in all the pieces. */
CW_INLINE void cw_bins_bands(int32_t *out, const int32_t *z, const cw_bands *bands)
{
    const int32_t *bin = bands->bins->table;

    CW_ROLLED
    for (uint32_t band = 0u; band < bands->count; band++) {
        int64_t power = 0;
        CW_ROLLED
        for (int32_t i = bands->widths[band]; i > 0; i--) {
            CW_ROLLED
            for (uint32_t piece = 0u; piece < bands->pieces; piece++) {
                power += cw_shift64((int64_t)cw_bin_power(&z[piece * bands->piece_length], bin), bands->shift);
            }
            bin = &bin[2];
        }
        out[band] = cw_sqrt((uint64_t)power);
    }
}

#endif
