/* The six spectral features on CMSIS-DSP, as a careful user would write them.
 *
 * FACTOR is 1 for the plain pipeline, or else the decimation. Its FFT takes only powers of two, so the record is
 * padded to POINTS and the bins lie closer than the record's own. PEAK_BINS and LOW_BINS cover the same frequencies.
 */
#include "arm_math.h"

#include "settings.h"

static q15_t record[POINTS] __attribute__((aligned(4)));
static q15_t spectrum[2 * POINTS] __attribute__((aligned(4)));
static q15_t magnitudes[LOW_BINS];

#if FACTOR > 1
static const q15_t taps[TAP_COUNT] __attribute__((aligned(4))) = {TAPS};
static const q15_t droop[PEAK_BINS + 2] = {DROOP};
static q15_t history[TAP_COUNT + BLOCK - 1] __attribute__((aligned(4)));
#endif

static int64_t energy_about(int32_t mean, const q15_t *x, uint32_t count)
{
    q63_t squares;
    q15_t own_mean = (q15_t)mean;

    arm_power_q15(x, count, &squares);
    if (count != SAMPLES) {
        arm_mean_q15(x, count, &own_mean);
    }
    return squares + (int64_t)count * mean * (mean - 2 * own_mean);
}

void peer(const q15_t *samples, int32_t *features)
{
    const uint32_t kept = SAMPLES / FACTOR;
    arm_rfft_instance_q15 fft;
    q15_t mean;

    arm_mean_q15(samples, SAMPLES, &mean);
    arm_sqrt_q31((q31_t)(energy_about(mean, samples, SAMPLES) >> SQUARES_SHIFT), &features[3]);
    features[4] = (int32_t)(energy_about(mean, &samples[WINDOW_START], WINDOW_LENGTH) >> 2);

#if FACTOR > 1
    /* The taps have a gain of TAP_GAIN, which saves a pass of shifting. */
    arm_fir_decimate_instance_q15 filter;
    arm_fir_decimate_init_q15(&filter, TAP_COUNT, FACTOR, taps, history, BLOCK);
    for (uint32_t i = 0; i < SAMPLES; i += BLOCK) {
        arm_fir_decimate_fast_q15(&filter, &samples[i], &record[i / FACTOR], BLOCK);
    }
    arm_offset_q15(record, (q15_t)(-mean * TAP_GAIN), record, kept);
#else
    arm_offset_q15(samples, (q15_t)-mean, record, kept);
    arm_shift_q15(record, 4, record, kept);
#endif
    arm_fill_q15(0, &record[kept], POINTS - kept);
    RFFT_INIT(&fft, 0, 1);
    arm_rfft_q15(&fft, record, spectrum);

    /* Squared magnitudes suffice for finding peaks, so only three roots are taken. */
    uint32_t best[3] = {0, 0, 0};
    uint32_t before = 0;
    uint32_t here = 0;
    for (uint32_t k = 1; k <= PEAK_BINS + 1; k++) {
        const q31_t bin = read_q15x2(&spectrum[2 * k]);
        uint32_t after = __SMUAD(bin, bin);
#if FACTOR > 1
        after = (after >> 8) * droop[k] + (((after & 255) * droop[k]) >> 8);
#endif
        if (here > best[2] && here > before && here >= after) {
            int place = 2;
            for (; place > 0 && here > best[place - 1]; place--) {
                best[place] = best[place - 1];
            }
            best[place] = here;
        }
        before = here;
        here = after;
    }
    for (int i = 0; i < 3; i++) {
        arm_sqrt_q31((q31_t)(best[i] >> 1), &features[i]);
    }
    arm_cmplx_mag_q15(&spectrum[2], magnitudes, LOW_BINS);
    features[5] = 0;
    for (uint32_t k = 0; k < LOW_BINS; k++) {
        features[5] += magnitudes[k];
    }
}
