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
    const int32_t *table; /* two entries a bin, each a weight * 2^16 + where its point is */
    uint32_t count;
    int32_t in_bytes;     /* that place counts bytes, which is quicker, and not points */
} cw_bins;

CW_INLINE const int32_t *cw_bin_point(const int32_t *z, int32_t entry, const cw_bins *bins)
{
    const uint32_t place = (uint32_t)entry & 0xFFFFu;
    const int32_t *point = (bins->in_bytes != 0) ? &z[place / 4u] : &z[2u * place];

#if CW_DSP
    if (bins->in_bytes != 0) {
        point = (const int32_t *)((const char *)z + place);
    }
    CW_OPAQUE(point);
#endif
    return point;
}

CW_INLINE int32_t cw_bin_weight(int32_t entry)
{
#if CW_DSP
    return cw_upper_half_only(entry);
#else
    const uint32_t weight = (uint32_t)entry & 0xFFFF0000u;

    return (int32_t)weight;
#endif
}

/* The squared magnitude of the bin whose entries start here. It is below 2^62. */
CW_INLINE int64_t cw_bin_power(const int32_t *z, const int32_t *bin, const cw_bins *bins)
{
    int32_t entry = bin[0];
    int32_t mirror_entry = bin[1];

    CW_TOGETHER(entry, mirror_entry);
    const int32_t *point = cw_bin_point(z, entry, bins);
    int32_t re = point[0];
    int32_t im = point[1];
    CW_TOGETHER(re, im);
    re = cw_mul_q32(re, cw_bin_weight(entry));
    im = cw_mul_q32(im, cw_bin_weight(entry));

    const int32_t *mirror = cw_bin_point(z, mirror_entry, bins);
    int32_t mirror_re = mirror[0];
    int32_t mirror_im = mirror[1];
    CW_TOGETHER(mirror_re, mirror_im);
    re = cw_mac_q32(re, mirror_im, cw_bin_weight(mirror_entry));
    im = cw_mac_q32(im, mirror_re, cw_bin_weight(mirror_entry));
    return (int64_t)cw_squares(re, im);
}

/* The three best stay in memory, since they seldom change and the loop needs its registers. */
CW_INLINE void cw_bins_rank(volatile int64_t *best, int64_t power)
{
    if (power > best[2]) {
        const int64_t second = best[1];
        if (power > second) {
            const int64_t first = best[0];
            best[2] = second;
            if (power > first) {
                best[1] = first;
                best[0] = power;
            } else {
                best[1] = power;
            }
        } else {
            best[2] = power;
        }
    }
}

/* Takes the next bin's power. A peak is a bin that the power rose to, and then did not rise from. */
CW_INLINE void cw_bins_follow(int64_t *best, int32_t *rising, int64_t previous, int64_t power)
{
    if (power > previous) {
        *rising = 1;
        CW_OPAQUE(*rising);
    } else if (*rising != 0) {
        *rising = 0;
        cw_bins_rank(best, previous);
    } else {
        /* still falling */
    }
}

/* The magnitudes of the three largest local maxima, largest first, or 0 where there are fewer.
 * The first and last of the bins serve only as neighbours. `best` has room for three powers.
 */
CW_INLINE void cw_bins_peaks(int32_t *peaks, int64_t *best, const int32_t *z, const cw_bins *bins)
{
    const int32_t *bin = bins->table;
    const int32_t *end = &bins->table[2u * bins->count];
    const int32_t *spectrum = z;
    int64_t previous = INT64_MAX;
    int32_t rising = 0;

    best[0] = 0;
    best[1] = 0;
    best[2] = 0;
    CW_OPAQUE(spectrum);
    if ((bins->count % 2u) != 0u) {
        previous = cw_bin_power(spectrum, bin, bins);
        bin = &bin[2];
    }
    /* Two bins a round, so that the powers need not change registers. */
    CW_ROLLED
    while (bin != end) {
        const int64_t power = cw_bin_power(spectrum, bin, bins);
        bin = &bin[2];
        CW_OPAQUE(bin);
        cw_bins_follow(best, &rising, previous, power);
        previous = cw_bin_power(spectrum, bin, bins);
        bin = &bin[2];
        CW_OPAQUE(bin);
        cw_bins_follow(best, &rising, power, previous);
    }
    CW_ROLLED
    for (uint32_t i = 0u; i < 3u; i++) {
        peaks[i] = cw_sqrt((uint64_t)best[i]);
    }
}

/* The sum of the bins' magnitudes, divided by 2^shift. */
CW_INLINE int32_t cw_bins_sum(const int32_t *z, const cw_bins *bins, uint32_t shift)
{
    const int32_t *bin = bins->table;
    const int32_t *end = &bins->table[2u * bins->count];
    int64_t sum = 0;

    CW_OPAQUE(end);
    CW_ROLLED
    do {
        const int64_t power = cw_bin_power(z, bin, bins);
        bin = &bin[2];
        CW_OPAQUE(bin);
        sum += cw_sqrt_inline((uint64_t)power);
    } while (bin != end);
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
                const int32_t *spectrum = &z[piece * bands->piece_length];
                power += cw_shift64(cw_bin_power(spectrum, bin, bands->bins), bands->shift);
            }
            bin = &bin[2];
        }
        out[band] = cw_sqrt((uint64_t)power);
    }
}

#endif
