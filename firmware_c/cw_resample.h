/* A ring of samples clocked in time, and interpolation between them.
 *
 * The ring's first `taps` samples are repeated after its end, so that no filter has to wrap. A place counts in
 * 2^-15 of a sample, and the filter has a row of taps for each of 128 phases.
 */
#ifndef CW_RESAMPLE_H
#define CW_RESAMPLE_H

#include "cw_arith.h"

CW_INLINE void cw_ring_put(int16_t *to, const int16_t *from, uint32_t count, uint32_t stride)
{
    uint32_t done = 0u;

#if CW_DSP
    CW_ROLLED
    while ((stride == 1u) && ((done + 16u) <= count)) {
        CW_UNROLL
        for (uint32_t i = 0u; i < 8u; i++) {
            int32_t pair = ((const cw_unaligned_pair *)&from[done])[i];
            CW_OPAQUE(pair);
            ((cw_unaligned_pair *)&to[done])[i] = pair;
        }
        done += 16u;
    }
#endif
    CW_ROLLED
    for (uint32_t i = done; i < count; i++) {
        ((volatile int16_t *)to)[i] = from[i * stride]; /* or compilers would call the C library */
    }
}

/* Appends count samples at head, which is below size, as is count. */
CW_INLINE void cw_ring_write(int16_t *ring, uint32_t size, uint32_t taps, uint32_t head, const int16_t *from,
                             uint32_t count, uint32_t stride)
{
    uint32_t done = 0u;
    uint32_t at = head;

    CW_ROLLED
    while (done < count) {
        const uint32_t taken = ((count - done) < (size - at)) ? (count - done) : (size - at);
        cw_ring_put(&ring[at], &from[done * stride], taken, stride);
        if (at < taps) {
            cw_ring_put(&ring[size], ring, taps, 1u);
        }
        done += taken;
        at = 0u;
    }
}

/* Second differences in 64ths of the steps from probe to probe. Resampling would smooth what this looks for. */
CW_INLINE int32_t cw_ring_roughness(const int16_t *ring, uint32_t size, uint32_t first, uint32_t stride, uint32_t probes)
{
    uint32_t at = first;
    int32_t level = ring[first];
    int32_t swing = 1;
    int32_t bends = 0;

    CW_ROLLED
    for (uint32_t probe = 0u; probe < probes; probe++) {
        const int16_t *x = &ring[at];
        bends += cw_absolute(((int32_t)x[0] + x[2]) - (2 * x[1]));
        swing += cw_absolute(x[0] - level);
        level = x[0];
        at += stride;
        at -= (at >= size) ? size : 0u;
    }
    return (bends * 64) / swing;
}

/* The place of a time that is `elapsed` ticks after a sample. */
CW_INLINE uint32_t cw_place_of(uint32_t elapsed, uint32_t ticks)
{
    return ((elapsed / ticks) << 15u) + (((elapsed % ticks) << 15u) / ticks);
}

CW_INLINE uint32_t cw_part_of(uint32_t length, uint32_t share)
{
    return (uint32_t)(((uint64_t)length * share) >> 30u);
}

/* Places count from the ring's start, and stay below twice its size. */
CW_INLINE void cw_resample(int16_t *out, uint32_t stride, uint32_t count, const int16_t *ring, uint32_t size,
                           uint32_t first, uint32_t step, const int16_t *filters, uint32_t taps)
{
    uint32_t place = first;

    CW_ROLLED
    for (uint32_t i = 0u; i < count; i++) {
        const uint32_t whole = place >> 15u;
        const uint32_t wrapped = (whole >= size) ? (whole - size) : whole;
        const int16_t *x = &ring[wrapped];
        const int16_t *filter = &filters[((place >> 8u) & 127u) * taps];
        int32_t sum = 8192;

        CW_OPAQUE(x);
        CW_OPAQUE(filter);
#if CW_DSP
        CW_UNROLL
        for (uint32_t pair = 0u; pair < (taps / 2u); pair++) {
            sum = cw_smlad(((const cw_unaligned_pair *)x)[pair], ((const cw_pair *)filter)[pair], sum);
        }
#else
        CW_UNROLL
        for (uint32_t tap = 0u; tap < taps; tap++) {
            sum += (int32_t)x[tap] * filter[tap];
        }
#endif
        out[i * stride] = (int16_t)cw_clamp32(sum >> 14, INT16_MIN, INT16_MAX);
        place += step;
    }
}

#endif
