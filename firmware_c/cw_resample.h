/* Interpolation between the samples of a ring, and their roughness.
 *
 * The ring's first `taps` samples are repeated after its end, so that no filter has to wrap. A place counts in
 * 2^-15 of a sample, and the filter has a row of Q14 taps for each of 128 phases.
 */
#ifndef CW_RESAMPLE_H
#define CW_RESAMPLE_H

#include "cw_arith.h"
#include "cw_engine_types.h"

#define CW_PLACE_BITS 15u
#define CW_PHASE_BITS 7u
#define CW_TAP_BITS 14u
#define CW_SHARE_BITS 30u
#define CW_ROUGHNESS_ONE 64
#define CW_SHORT_FILTER 16u /* taps; with more, the loop around them costs little */
#define CW_INTERPOLATED_AT_ONCE 5u /* the usual wheels have 30 or 50 samples from tooth to tooth */

/* Adds probes of three samples each, a stride apart, to the sums. */
CW_INLINE void cw_probe_ring(cw_probe_sums *sums, const int16_t *ring, uint32_t size, uint32_t first, uint32_t stride,
                             uint32_t probes)
{
    uint32_t at = first;
    int32_t level = ring[first];
    int32_t steps = sums->steps;
    int32_t bends = sums->bends;

    CW_UNROLL_FEW
    for (uint32_t probe = 0u; probe < probes; probe++) {
        const int16_t *x = &ring[at];
#if CW_DSP
        const int32_t pair = *(const cw_unaligned_pair *)x;
        const int32_t sample = cw_earlier_half(pair);
        const int32_t bend = cw_smlad(pair, cw_pair_of(1, -2), x[2]);
#else
        const int32_t sample = x[0];
        const int32_t bend = (sample + x[2]) - (2 * x[1]);
#endif
        bends = cw_add_absolute(bends, bend);
        steps = cw_add_absolute(steps, sample - level);
        level = sample;
        at += stride;
        at -= (at >= size) ? size : 0u;
    }
    sums->steps = steps;
    sums->bends = bends;
}

/* The bends in 64ths of the steps. Resampling would smooth what this looks for. */
CW_INLINE int32_t cw_roughness(const cw_probe_sums *sums)
{
    return (sums->bends * CW_ROUGHNESS_ONE) / (sums->steps + 1);
}

/* The place of a time that is `elapsed` ticks after a sample, and at most `longest`. */
CW_INLINE uint32_t cw_place_of(uint32_t elapsed, uint32_t longest, uint32_t ticks)
{
    /* Once the twos of the ticks are cancelled, one division will often do. */
    const uint32_t twos = ((ticks % 8u) == 0u) ? (uint32_t)3u : (uint32_t)0u;
    uint32_t place;

    if (longest <= (UINT32_MAX >> (CW_PLACE_BITS - twos))) {
        place = (elapsed << (CW_PLACE_BITS - twos)) / (ticks >> twos);
    } else {
        place = ((elapsed / ticks) << CW_PLACE_BITS) + (((elapsed % ticks) << CW_PLACE_BITS) / ticks);
    }
    return place;
}

/* A share, in 2^-30, of a length. */
CW_INLINE uint32_t cw_part_of(uint32_t length, uint32_t share)
{
    return (uint32_t)(((uint64_t)length * share) >> CW_SHARE_BITS);
}

/* The sample at a place, where `x` is the first one under the filter. */
CW_INLINE int16_t cw_interpolate(const int16_t *x, uint32_t place, const int16_t *filters, uint32_t taps)
{
    uint32_t phase = (place >> (CW_PLACE_BITS - CW_PHASE_BITS)) % (1u << CW_PHASE_BITS);
    CW_OWN_REGISTER(phase); /* or a mask would take one */
    const int16_t *samples = x;
    const int16_t *filter = &filters[phase * taps];
    int32_t sum = (int32_t)((uint32_t)1u << (CW_TAP_BITS - 1u)); /* rounds the result */

    CW_OPAQUE(samples);
    CW_OPAQUE(filter);
#if CW_DSP
    CW_UNROLL
    for (uint32_t tap = 0u; (tap + 8u) <= taps; tap += 8u) {
        int32_t weights[4];
        filter = cw_load_four(weights, filter);
        CW_UNROLL
        for (uint32_t pair = 0u; pair < 4u; pair++) {
            sum = cw_smlad(((const cw_unaligned_pair *)&samples[tap])[pair], weights[pair], sum);
        }
    }
    const cw_unaligned_pair *last_samples = (const cw_unaligned_pair *)&samples[taps - (taps % 8u)];
    if ((taps % 8u) >= 4u) {
        int32_t first = ((const cw_pair *)filter)[0];
        int32_t second = ((const cw_pair *)filter)[1];
        CW_TOGETHER(first, second);
        sum = cw_smlad(last_samples[0], first, sum);
        sum = cw_smlad(last_samples[1], second, sum);
    }
    if ((taps % 4u) != 0u) {
        const uint32_t last = ((taps % 8u) / 2u) - 1u;
        sum = cw_smlad(last_samples[last], ((const cw_pair *)filter)[last], sum);
    }
#else
    CW_UNROLL
    for (uint32_t tap = 0u; tap < taps; tap++) {
        sum += (int32_t)samples[tap] * filter[tap];
    }
#endif
    return (int16_t)cw_clamp32(sum >> CW_TAP_BITS, INT16_MIN, INT16_MAX);
}

/* Places count from the ring's start, and stay below twice its size. `out` has room for CW_INTERPOLATED_AT_ONCE - 1
 * more than `count`, which is at least 1.
 */
CW_INLINE void cw_resample(int16_t *out, uint32_t stride, uint32_t count, const int16_t *ring, uint32_t size,
                           uint32_t first, uint32_t step, const int16_t *filters, uint32_t taps)
{
    const uint32_t lap = size << CW_PLACE_BITS;
    uint32_t place = (first >= lap) ? (first - lap) : first;
    uint32_t done = 0u;

#if CW_DSP
    /* Nearly always the ring's end is not among the places, which then need no test. */
    if ((taps <= CW_SHORT_FILTER) && ((place + ((uint64_t)(count + CW_INTERPOLATED_AT_ONCE) * step)) < lap)) {
        const int16_t *rows = filters;
        const int16_t *start = ring;
        const int16_t *volatile end = &out[count * stride]; /* on the stack, since the filter needs every register */
        int16_t *to = out;

        CW_OPAQUE(rows);
        CW_OPAQUE(start);
        CW_ROLLED
        do {
            CW_UNROLL
            for (uint32_t i = 0u; i < CW_INTERPOLATED_AT_ONCE; i++) {
                to[i * stride] = cw_interpolate(&start[place >> CW_PLACE_BITS], place, rows, taps);
                place += step;
                CW_OPAQUE(place);
            }
            to = &to[CW_INTERPOLATED_AT_ONCE * stride];
            CW_OPAQUE(to);
        } while (to < end);
        done = count;
    }
#endif
    CW_ROLLED
    for (uint32_t i = done; i < count; i++) {
        const uint32_t whole = place >> CW_PLACE_BITS;
        const uint32_t wrapped = (whole >= size) ? (whole - size) : whole;

        out[i * stride] = cw_interpolate(&ring[wrapped], place, filters, taps);
        place += step;
    }
}

#endif
