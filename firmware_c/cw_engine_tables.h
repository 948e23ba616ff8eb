/* The types of the tables that describe the wheel and what is due at which tooth, and helpers for times that wrap. */
#ifndef CW_ENGINE_TABLES_H
#define CW_ENGINE_TABLES_H

#include "cw_arith.h"

/* How the decoder checks the interval that ends at one tooth. */
typedef struct {
    uint32_t gap_bit;          /* names the gap that follows this tooth, or else the one that ends at it */
    uint16_t pitches;          /* positions since the tooth before */
    uint16_t next_gap_pitches; /* the length of a gap that follows this tooth, or 0 */
    uint16_t span_pitches;     /* of a measured gap: positions between the nearest teeth not beside a gap; else 0 */
    uint16_t span_teeth;       /* how many teeth before this one that span begins */
    uint16_t swing_gain;       /* the sixteenths by which it may err, if speed changes by all of itself in a tooth */
    uint8_t shortest;          /* the limits of the interval, in sixteenths of the predicted one */
    uint8_t longest;
    bool updates_pitch;
    bool measures_swing;
} cw_tooth_rule;

/* Samples at even angles between two teeth. Teeth are named by their age at the end of the span. */
typedef struct {
    uint32_t first_share; /* the first sample's place, in 2^-30 of the time from one tooth to the other */
    uint32_t step_share;  /* and the step from sample to sample */
    uint16_t from_age;
    uint16_t to_age;
    uint16_t count;
} cw_piece;

/* One tooth's part in the time at which the crank passes an angle. The terms of an angle stand together. */
typedef struct {
    uint16_t age;
    uint16_t tooth; /* within the turn */
    int16_t weight; /* Q14; an angle's weights add up to 1 */
} cw_term;

/* Where a tooth lay on the test bench in fuel cut, in 2^-22 of a turn from the turn's first tooth. */
typedef struct {
    int32_t share;
    int32_t per_slowness; /* compression moves it more at a lower speed */
    int32_t per_slowing;  /* a wheel that slows down passes the middle of a turn before half of the turn's time */
} cw_bench_tooth;

typedef enum { CW_TASK_SAMPLES, CW_TASK_CRANK, CW_TASK_TURN } cw_task;

/* A stretch of the cycle, which is served once its last tooth has come. */
typedef struct {
    const cw_piece *pieces;      /* for CW_TASK_SAMPLES */
    const cw_term *terms;        /* for CW_TASK_CRANK */
    const uint16_t *term_counts; /* of each boundary between the segments */
    const cw_bench_tooth *bench; /* for CW_TASK_TURN */
    uint32_t longest_ticks;      /* at the lowest speed */
    uint32_t ticks_at_one_rpm;   /* of the speed's teeth, shifted right by CW_SPEED_SHIFT */
    uint32_t centideg_share;     /* 0.01 degrees, in 2^-30 of the span */
    uint32_t turn_ratio;         /* a whole turn, in 2^-16 of the span */
    uint32_t first_sample;       /* in the record */
    uint16_t piece_count;
    uint16_t first_segment;
    uint16_t segments;
    uint16_t first_tooth;        /* of a turn, within the turn */
    uint16_t teeth;              /* from its first to its last, both included */
    uint16_t teeth_to_next;      /* from its last to that of the next span */
    uint16_t firing_teeth;       /* from the firing's first tooth to this span's last */
    uint16_t speed_teeth;        /* up to its last, over which the firing's speed is measured; 0 if not here */
    cw_task task;
    uint8_t cylinder;
    bool opens_firing;
    bool closes_firing;
    bool is_window;              /* its samples are the window's, or a half of them */
} cw_span;

/* True across the timer's wrap too, for times that lie less than 2^31 ticks apart. */
CW_INLINE bool cw_is_before(uint32_t earlier, uint32_t later)
{
    return (earlier - later) > 0x7FFFFFFFu;
}

CW_INLINE uint32_t cw_latest(uint32_t a, uint32_t b)
{
    return cw_is_before(a, b) ? b : a;
}

CW_INLINE uint32_t cw_least(uint32_t a, uint32_t b)
{
    return (a < b) ? a : b;
}

CW_INLINE uint32_t cw_greatest(uint32_t a, uint32_t b)
{
    return (a > b) ? a : b;
}

CW_INLINE uint32_t cw_apart(uint32_t a, uint32_t b)
{
    return (a > b) ? (a - b) : (b - a);
}

#endif
