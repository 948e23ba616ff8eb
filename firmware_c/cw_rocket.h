/* Dilated kernels slid along a series, each pooled to a few numbers (ROCKET and MiniRocket).
 *
 * Formats: responses are exact in 32 bits, in the series' unit times the weights'. So are the levels.
 * `padded` has room for the series and `margin` zeros on either side.
 */
#ifndef CW_ROCKET_H
#define CW_ROCKET_H

#include "cw_arith.h"

#define CW_ROCKET_TAPS 11u

/* The entries of a kernel in its table. */
#define CW_KERNEL_LENGTH 0u
#define CW_KERNEL_DILATION 1u
#define CW_KERNEL_PADDED 2u /* it also slides over the zeros beyond the ends */
#define CW_KERNEL_ENTRIES 3u

typedef struct {
    const int16_t *kernels;
    const int16_t *weights; /* CW_ROCKET_TAPS a kernel; for MiniRocket, the three of its nine taps that are 2 */
    const int32_t *levels;  /* what the responses are compared with */
    uint32_t count;         /* of kernels */
    uint32_t levels_each;
    uint32_t length;        /* of the series */
    uint32_t margin;
} cw_rocket;

CW_INLINE void cw_rocket_pad(int32_t *padded, const int32_t *series, const cw_rocket *rocket)
{
    cw_zero(padded, rocket->length + (2u * rocket->margin));
    cw_copy(&padded[rocket->margin], series, rocket->length);
}

/* How many responses a kernel gives, and where in `padded` its first one starts. */
CW_INLINE uint32_t cw_rocket_slide(const int16_t *kernel, const cw_rocket *rocket, uint32_t *first)
{
    const uint32_t span = ((uint32_t)kernel[CW_KERNEL_LENGTH] - 1u) * (uint32_t)kernel[CW_KERNEL_DILATION];

    *first = (kernel[CW_KERNEL_PADDED] != 0) ? (rocket->margin - (span / 2u)) : rocket->margin;
    return (kernel[CW_KERNEL_PADDED] != 0) ? rocket->length : (rocket->length - span);
}

/* For each kernel, how many responses exceed its level, and the largest. */
CW_INLINE void cw_rocket_pool(int32_t *out, const int32_t *padded, const cw_rocket *rocket)
{
    CW_ROLLED
    for (uint32_t k = 0u; k < rocket->count; k++) {
        const int16_t *kernel = &rocket->kernels[CW_KERNEL_ENTRIES * k];
        const int16_t *weights = &rocket->weights[CW_ROCKET_TAPS * k];
        uint32_t first;
        const uint32_t responses = cw_rocket_slide(kernel, rocket, &first);
        int32_t above = 0;
        int32_t largest = -INT32_MAX;

        CW_ROLLED
        for (uint32_t i = first; i < (first + responses); i++) {
            int32_t response = 0;
            CW_ROLLED
            for (uint32_t tap = 0u; tap < (uint32_t)kernel[CW_KERNEL_LENGTH]; tap++) {
                const uint32_t dilation = (uint32_t)kernel[CW_KERNEL_DILATION];
                response += padded[i + (tap * dilation)] * weights[tap];
            }
            above += (response > rocket->levels[k]) ? 1 : 0;
            largest = (response > largest) ? response : largest;
        }
        out[2u * k] = above;
        out[(2u * k) + 1u] = largest;
    }
}

/* The sum of all nine taps at every place. Neighbouring kernels of one shape share it. */
CW_INLINE void cw_minirocket_totals(int32_t *totals, const int32_t *from, uint32_t count, uint32_t dilation)
{
    CW_ROLLED
    for (uint32_t i = 0u; i < count; i++) {
        int32_t total = 0;
        CW_UNROLL
        for (uint32_t tap = 0u; tap < 9u; tap++) {
            total += from[i + (tap * dilation)];
        }
        totals[i] = total;
    }
}

/* Weights are 2 and -1, so a response takes only additions. For each level, how many responses exceed it. */
CW_INLINE void cw_minirocket_pool(int32_t *out, const int32_t *padded, int32_t *totals, const cw_rocket *rocket)
{
    int32_t shape_of_totals = -1;

    CW_ROLLED
    for (uint32_t k = 0u; k < rocket->count; k++) {
        const int16_t *kernel = &rocket->kernels[CW_KERNEL_ENTRIES * k];
        const int32_t *levels = &rocket->levels[rocket->levels_each * k];
        uint32_t first;
        const uint32_t responses = cw_rocket_slide(kernel, rocket, &first);
        const int32_t dilation = kernel[CW_KERNEL_DILATION];
        const int32_t kernel_shape = (2 * dilation) + kernel[CW_KERNEL_PADDED];
        const int16_t *doubled_taps = &rocket->weights[3u * k];
        const int32_t *a = &padded[(int32_t)first + (doubled_taps[0] * dilation)];
        const int32_t *b = &padded[(int32_t)first + (doubled_taps[1] * dilation)];
        const int32_t *c = &padded[(int32_t)first + (doubled_taps[2] * dilation)];
        int32_t above[4] = {0, 0, 0, 0};

        if (kernel_shape != shape_of_totals) {
            shape_of_totals = kernel_shape;
            cw_minirocket_totals(totals, &padded[first], responses, (uint32_t)dilation);
        }
        CW_ROLLED
        for (uint32_t i = 0u; i < responses; i++) {
            const int32_t chosen = a[i] + b[i] + c[i];
            const int32_t response = (chosen + chosen + chosen) - totals[i];
            CW_UNROLL
            for (uint32_t level = 0u; level < rocket->levels_each; level++) {
                above[level] += (response > levels[level]) ? 1 : 0;
            }
        }
        CW_UNROLL
        for (uint32_t level = 0u; level < rocket->levels_each; level++) {
            out[(rocket->levels_each * k) + level] = above[level];
        }
    }
}

#endif
