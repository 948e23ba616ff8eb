/* The engine: the interrupts queue edges and samples, and poll turns them into verdicts.
 *
 * Poll decodes the queued edges until a span of the cycle is due, and serves it. A firing has one or more spans. The
 * first begins a record, each adds its samples or crank speeds, and the last finishes the record and gives the verdict.
 */
#ifndef CW_ENGINE_H
#define CW_ENGINE_H

#include "cw_firing.h"
#include "cw_teeth.h"
#if CW_HAS_ADC
#include "cw_engine_adc.h"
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
            uint32_t most = 0u;

            if (decoder->sync == CW_SYNC_LOST) {
                cw_abandon_firing(engine);
            } else {
                most = cw_least(cw_ordinary_teeth_ahead(decoder), cw_least(until_due, unread));
            }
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
