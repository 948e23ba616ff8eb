/* The engine: the interrupts queue edges and samples, and poll turns them into verdicts.
 *
 * Poll decodes the queued edges until a span of the cycle is due, and serves it. A firing has one or more spans. The
 * first begins a record, each adds its samples or crank speeds, and the last finishes the record and gives the verdict.
 */
#ifndef CW_ENGINE_H
#define CW_ENGINE_H

#include "cw_teeth.h"
#if CW_HAS_ADC
#include "cw_resample.h"
#include "cw_ring.h"
#endif
#if CW_HAS_CRANK
#include "cw_crank.h"
#endif

CW_CODE_SECTION cw_status cw_engine_init(cw_engine *engine, const cw_settings *calibration)
{
    cw_decoder_init(&engine->decoder);
    engine->span_number = 0u;
    engine->due_count = CW_FIRST_DUE_TOOTH;
    engine->firing_status = CW_TOOTH_FAULT;
    engine->rpm = 0u;
#if CW_HAS_ADC
    cw_ring_init(&engine->ring);
    engine->adc.blocks_seen = 0u;
    engine->adc.edges_seen = 0u;
    engine->adc.is_running = false;
#endif
#if CW_HAS_CRANK
    cw_learner_init(&engine->learner);
    engine->fuel_flag = CW_FUELLED;
#endif
    return cw_init(&engine->state, calibration);
}

CW_CODE_SECTION void cw_engine_tooth(cw_engine *engine, uint32_t time, bool starts_cycle)
{
    uint8_t flags = starts_cycle ? CW_STARTS_CYCLE : 0u;

#if CW_HAS_CRANK
    flags |= engine->fuel_flag;
#endif
    cw_queue_edge(&engine->decoder.edges, time, flags);
}

/* Begins the record if this is the firing's first span, and measures the speed if it is the one to do so. */
CW_STAGE void cw_enter_span(cw_engine *engine, const cw_span *span)
{
    if (span->opens_firing) {
        cw_begin_firing(&engine->state, span->cylinder);
#if CW_HAS_ADC
        for (uint32_t channel = 0u; channel < CW_CHANNELS; channel++) {
            engine->probed[channel].bends = 0;
            engine->probed[channel].steps = 0;
        }
#endif
    }
    if (span->speed_teeth > 0u) {
        const cw_decoder *decoder = &engine->decoder;
        const uint32_t duration = decoder->last_time - cw_tooth_time(decoder, span->speed_teeth - 1u);
        const uint32_t divisor = cw_greatest(duration >> CW_SPEED_SHIFT, 1u);

        engine->rpm = (uint16_t)cw_least((span->ticks_at_one_rpm + (divisor / 2u)) / divisor, UINT16_MAX);
        cw_set_firing_rpm(&engine->state, engine->rpm);
    }
}

#if CW_HAS_ADC

/* How far the filter looks past the time of its output. */
#define CW_REACH_TICKS ((CW_TAPS / 2u) * CW_TICKS_PER_SAMPLE)

CW_CODE_SECTION void cw_engine_samples(cw_engine *engine, const int16_t *block, uint32_t count, uint32_t time)
{
    cw_ring_add_block(&engine->ring, block, count, time);
}

/* The ADC has stopped once an edge comes far from its time. It must be remembered, because the timer wraps. */
CW_INLINE void cw_watch_adc(cw_engine *engine)
{
    const uint32_t edges = engine->decoder.edges.written;
    const uint32_t edge_time = cw_newest_edge_time(&engine->decoder.edges);
    const uint32_t adc_time = engine->ring.next_time;
    const uint32_t blocks = engine->ring.blocks;
    const bool is_far = ((edge_time - adc_time) + CW_MEMORY_TICKS) > (2u * CW_MEMORY_TICKS);

    if (blocks != engine->adc.blocks_seen) {
        engine->adc.is_running = true;
    } else if ((edges != engine->adc.edges_seen) && is_far) {
        engine->adc.is_running = false;
    } else {
        /* no news */
    }
    engine->adc.blocks_seen = blocks;
    engine->adc.edges_seen = edges;
}

/* By the ADC's clock, the next edge is overdue. */
CW_INLINE bool cw_has_stalled(const cw_engine *engine)
{
    const uint32_t adc_time = engine->ring.next_time;
    const uint32_t edge_time = cw_newest_edge_time(&engine->decoder.edges);

    return engine->adc.is_running && cw_is_before(edge_time + CW_STALL_TICKS + CW_DELAY_TICKS, adc_time);
}

/* `anchor` is the time of the sample at or before the first tooth, and `index` its first tap's place in the ring. */
CW_INLINE void cw_resample_piece(int16_t *out, const cw_engine *engine, const cw_piece *piece, uint32_t anchor,
                                 uint32_t index)
{
    /* The limits never bite, but make it plain that the ring is never left. */
    const uint32_t to = cw_least(cw_tooth_time(&engine->decoder, piece->to_age) - anchor, CW_RING_TICKS - 1u);
    const uint32_t from = cw_least(cw_tooth_time(&engine->decoder, piece->from_age) - anchor, to);
    const uint32_t start = cw_place_of(from, CW_RING_TICKS, CW_TICKS_PER_SAMPLE);
    const uint32_t length = cw_place_of(to, CW_RING_TICKS, CW_TICKS_PER_SAMPLE) - start;
    const uint32_t first_place = (index << CW_PLACE_BITS) + start + cw_part_of(length, piece->first_share);
    const uint32_t step = cw_part_of(length, piece->step_share);

    for (uint32_t channel = 0u; channel < CW_CHANNELS; channel++) {
        cw_resample(&out[channel], CW_CHANNELS, piece->count, engine->ring.samples[channel], CW_RING_SAMPLES,
                    first_place, step, CW_FILTERS, CW_TAPS);
    }
}

/* Each call of feed has its cost, so it gets as many pieces at once as fit the block. */
CW_STAGE void cw_feed_window(cw_engine *engine, const cw_span *span, uint32_t anchor, uint32_t index)
{
    int16_t block[((CW_FED_AT_ONCE + CW_INTERPOLATED_AT_ONCE) - 1u) * CW_CHANNELS] CW_ALIGNED;
    uint32_t filled = 0u;

    (void)cw_seek(&engine->state, span->first_sample);
    for (uint32_t number = 0u; number < span->piece_count; number++) {
        const cw_piece *piece = &span->pieces[number];

        if ((filled + piece->count) > CW_FED_AT_ONCE) {
            (void)cw_feed(&engine->state, block, filled);
            filled = 0u;
        }
        cw_resample_piece(&block[filled * CW_CHANNELS], engine, piece, anchor, index);
        filled += piece->count;
    }
    (void)cw_feed(&engine->state, block, filled);
}

#if CW_READS_ROUGHNESS
/* Of the window so far. */
CW_STAGE void cw_give_roughness(cw_engine *engine, uint32_t index, uint32_t duration)
{
    const uint32_t stride = (duration / CW_TICKS_PER_SAMPLE) / CW_ROUGHNESS_PROBES;
    int32_t roughest = 0;

    for (uint32_t channel = 0u; channel < CW_CHANNELS; channel++) {
        const int16_t *samples = engine->ring.samples[channel];
        cw_probe_sums *sums = &engine->probed[channel];

        cw_probe_ring(sums, samples, CW_RING_SAMPLES, index, stride, CW_ROUGHNESS_PROBES);
        roughest = cw_larger(roughest, cw_roughness(sums));
    }
    (void)cw_set_roughness(&engine->state, &roughest);
}
#endif

/* Resamples a span into the record. False while its samples may still come. */
CW_INLINE bool cw_serve_samples(cw_engine *engine, const cw_span *span, uint32_t duration)
{
    /* The calibrated angle moves every sample by its share of the span's time. */
    const int64_t angle_share = (int64_t)cw_angle_centideg(&engine->state) * (int64_t)span->centideg_share;
    const uint32_t shift = (uint32_t)(int32_t)((angle_share * (int64_t)duration) >> CW_SHARE_BITS);
    const uint32_t last_tooth = engine->decoder.last_time;
    const uint32_t first = (last_tooth - duration) + shift;
    const uint32_t end = last_tooth + shift + CW_REACH_TICKS;
    const cw_ring_end ring_end = cw_ring_end_of(&engine->ring);
    bool is_served = true;

    if (engine->adc.is_running && cw_is_before(end, ring_end.next_time)) {
        const uint32_t samples_back = (((ring_end.next_time - first) - 1u) / CW_TICKS_PER_SAMPLE) + (CW_TAPS / 2u);
        const uint32_t origin = ring_end.next_time - (samples_back * CW_TICKS_PER_SAMPLE);

        engine->firing_status = cw_ring_status(&engine->ring, origin, end);
        if (engine->firing_status == CW_OK) {
            const uint32_t index = ((ring_end.head + CW_RING_SAMPLES) - samples_back) % CW_RING_SAMPLES;
            const uint32_t anchor = (origin + CW_REACH_TICKS) - CW_TICKS_PER_SAMPLE;

            cw_enter_span(engine, span);
#if CW_READS_ROUGHNESS
            if (span->is_window) {
                cw_give_roughness(engine, index, duration);
            }
#endif
            cw_feed_window(engine, span, anchor - shift, index);
            engine->firing_status = cw_ring_status(&engine->ring, origin, end); /* the ADC ran on meanwhile */
        }
    } else {
        /* The newest edge is the only other clock. It is never older than the last tooth, however long a pause. */
        const uint32_t waited = cw_newest_edge_time(&engine->decoder.edges) - last_tooth;
        const uint32_t deadline = end + CW_DELAY_TICKS;

        is_served = cw_is_before(deadline, last_tooth) || (waited > (deadline - last_tooth));
        if (is_served) {
            engine->firing_status = CW_MISSING_SAMPLES;
        }
    }
    return is_served;
}

#endif
#if CW_HAS_CRANK

CW_CODE_SECTION void cw_engine_fuel_cut(cw_engine *engine, bool is_cut)
{
    engine->fuel_flag = is_cut ? CW_FUEL_CUT : CW_FUELLED;
}

CW_CODE_SECTION bool cw_engine_wheel_learnt(const cw_engine *engine)
{
    return cw_is_learnt(&engine->learner.wheel);
}

CW_CODE_SECTION void cw_engine_store_wheel(const cw_engine *engine, cw_wheel *wheel)
{
    cw_copy_wheel(wheel, &engine->learner.wheel);
}

CW_CODE_SECTION cw_status cw_engine_restore_wheel(cw_engine *engine, const cw_wheel *wheel)
{
    cw_status status = CW_BAD_CALIBRATION;

    if ((wheel->model_id == CW_MODEL_ID) && (wheel->turns <= CW_LEARNING_TURNS)) {
        cw_copy_wheel(&engine->learner.wheel, wheel);
        status = CW_OK;
    }
    return status;
}

CW_INLINE void cw_serve_crank(cw_engine *engine, const cw_span *span, uint32_t duration)
{
    const int32_t is_monitored = cw_is_monitoring(&engine->learner, &engine->decoder) ? 1 : 0;
    int32_t *speeds = cw_crank_speeds_of(&engine->state);

    cw_enter_span(engine, span);
    cw_segment_speeds(&speeds[span->first_segment], engine, span, duration);
    (void)cw_set_is_monitored(&engine->state, &is_monitored);
}

#endif

/* Adds a span to its firing's record, or gives the firing a fault. False while the span has to wait. */
CW_INLINE bool cw_serve(cw_engine *engine, const cw_span *span, bool is_trusted)
{
    const cw_decoder *decoder = &engine->decoder;
    const uint32_t first = cw_tooth_time(decoder, span->teeth - 1u);
    const uint32_t duration = decoder->last_time - first;
    /* The ring must also hold the samples of the time for which the decoder looked ahead. */
    const uint32_t waited = cw_latest(decoder->last_time, decoder->horizon) - first;
    bool is_served = true;

    if (!is_trusted) {
        engine->firing_status = CW_TOOTH_FAULT;
    } else if (cw_greatest(duration, waited) > span->longest_ticks) {
        engine->firing_status = CW_SPEED_OUT_OF_RANGE;
    } else {
#if CW_HAS_ADC
        if (span->task == CW_TASK_SAMPLES) {
            is_served = cw_serve_samples(engine, span, duration);
        }
#endif
#if CW_HAS_CRANK
        if (span->task == CW_TASK_CRANK) {
            cw_serve_crank(engine, span, duration);
        }
#endif
    }
    return is_served;
}

/* False for a firing that began before the first cycle, which is no fault. */
CW_INLINE bool cw_close_firing(cw_engine *engine, const cw_span *span, cw_verdict *verdict)
{
    verdict->cylinder = span->cylinder;
    verdict->status = engine->firing_status;
    if (engine->firing_status == CW_OK) {
        verdict->rpm = engine->rpm;
        verdict->status = cw_finish(&engine->state, &verdict->result);
    }
    return (engine->firing_status == CW_OK) || cw_is_warm(&engine->decoder, span->firing_teeth);
}

typedef enum { CW_POLL_BUSY, CW_POLL_IDLE, CW_POLL_VERDICT } cw_progress;

/* The decoder has reached the span's last tooth, or has passed it over. */
CW_INLINE cw_progress cw_take_span(cw_engine *engine, cw_verdict *verdict)
{
    const cw_span *span = &CW_SPANS[engine->span_number % CW_SPAN_COUNT];
    const bool is_reached = cw_tooth_count(&engine->decoder) == engine->due_count;
    const bool is_trusted = is_reached && cw_has_teeth(&engine->decoder, span->teeth);
    cw_progress progress = CW_POLL_BUSY;

    if (span->opens_firing) {
        engine->firing_status = CW_OK;
    }
    if (span->task == CW_TASK_TURN) {
#if CW_HAS_CRANK
        cw_end_turn(&engine->learner, &engine->decoder, span, is_trusted);
#endif
    } else if (engine->firing_status == CW_OK) {
        progress = cw_serve(engine, span, is_trusted) ? CW_POLL_BUSY : CW_POLL_IDLE;
    } else {
        /* an earlier span has failed */
    }
    if (progress == CW_POLL_BUSY) {
        engine->due_count += span->teeth_to_next;
        engine->span_number = (engine->span_number + 1u) % CW_SPAN_COUNT;
        if (span->closes_firing) {
            progress = cw_close_firing(engine, span, verdict) ? CW_POLL_VERDICT : CW_POLL_BUSY;
        }
    }
    return progress;
}

CW_INLINE bool cw_is_span_due(const cw_engine *engine)
{
    return !cw_is_before(cw_tooth_count(&engine->decoder), engine->due_count);
}

/* Decodes edges until a span is due. False if they run out first. */
CW_STAGE bool cw_decode_until_due(cw_engine *engine)
{
    cw_decoder *decoder = &engine->decoder;
    const uint32_t queued = decoder->edges.written;
    bool has_advanced = true;

    while (has_advanced && !cw_is_span_due(engine)) {
        const uint32_t unread = queued - decoder->edges.read;

        has_advanced = unread > 0u;
        if (has_advanced) {
            const uint32_t until_due = engine->due_count - cw_tooth_count(decoder);
            const uint32_t most = cw_least(cw_ordinary_teeth_ahead(decoder), cw_least(until_due, unread));

            if ((most == 0u) || (cw_decode_ordinary_edges(decoder, most) == 0u)) {
                has_advanced = cw_decode_edge(decoder);
            }
        }
    }
    return has_advanced;
}

CW_CODE_SECTION bool cw_engine_poll(cw_engine *engine, cw_verdict *verdict)
{
    cw_progress progress = cw_is_initialised(&engine->state) ? CW_POLL_BUSY : CW_POLL_IDLE;

    verdict->rpm = 0u;
    cw_clear_verdict(&verdict->result);
    while (progress == CW_POLL_BUSY) {
        if (cw_unread_edges(&engine->decoder.edges) >= CW_EDGE_SLOTS) {
            cw_drop_edges(&engine->decoder);
            verdict->status = CW_POLLED_LATE;
            verdict->cylinder = 0u;
            progress = CW_POLL_VERDICT;
        } else if (cw_is_span_due(engine)) {
#if CW_HAS_ADC
            cw_watch_adc(engine);
#endif
            progress = cw_take_span(engine, verdict);
        } else if (!cw_decode_until_due(engine)) {
            progress = CW_POLL_IDLE;
#if CW_HAS_ADC
            cw_watch_adc(engine);
            if (cw_has_stalled(engine)) {
                progress = cw_give_up_waiting(&engine->decoder) ? CW_POLL_BUSY : CW_POLL_IDLE;
            }
#endif
        } else {
            /* the queue is checked again before its teeth are used */
        }
    }
    return progress == CW_POLL_VERDICT;
}

#endif
