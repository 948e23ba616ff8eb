/* What the engine keeps from call to call. The main header includes this file, after the sizes. Every field is
 * private, but for those of cw_wheel.
 */
#ifndef CW_ENGINE_TYPES_H
#define CW_ENGINE_TYPES_H

#include <stdbool.h>
#include <stdint.h>

/* The edges that the capture interrupt has queued for poll. */
typedef struct {
    volatile uint32_t written;
    uint32_t read;
    volatile uint32_t times[CW_EDGE_SLOTS];
    volatile uint8_t flags[CW_EDGE_SLOTS];
} cw_edge_queue;

/* The tooth decoder. Its counters may wrap. */
typedef struct {
    uint32_t written;         /* teeth so far, absent ones that were bridged included */
    uint32_t tooth;           /* the last one's number within the cycle */
    uint32_t last_time;       /* and its time */
    uint32_t count_offset;    /* added to `written`, it numbers the teeth on from cycle to cycle */
    uint32_t in_sync_from;    /* the value of `written` before the first trusted tooth */
    uint32_t turning_from;    /* the same, for the first tooth since the wheel last stood still */
    uint32_t warm_from;       /* the same, for the first mark */
    uint32_t horizon;         /* the time of the latest edge that was looked at before its turn */
    uint32_t pitch;           /* predicted ticks from one position to the next; 0 if unknown */
    uint32_t swing;           /* the largest recent error of that prediction, in ticks */
    uint32_t deviation;       /* the last tooth's error, which counts once the next tooth has shown it to be no spike */
    uint32_t absent_before;   /* a bit for each gap that lacked the tooth before it last time */
    uint32_t absent_after;    /* and for each that lacked the tooth after it */
    uint8_t sync;             /* one of CW_SYNC_LOST and its like */
    uint8_t marked_tooth;     /* 1 if tooth 0 is absent, so that the mark comes with the next */
    uint8_t flags_seen;       /* of any edge since the last whole turn */
    uint8_t last_flags;       /* of the last edge, but for its mark */
    bool is_resynchronising;  /* the count has just been set by a mark, which has yet to pass the checks */
    bool has_guessed;         /* the last gap came straight after such a mark, and did not bear the count out */
    uint32_t times[CW_TOOTH_SLOTS];
    cw_edge_queue edges;
} cw_decoder;

#if CW_HAS_ADC
/* The latest samples. The ADC's interrupt writes every field. Times are ticks. */
typedef struct {
    volatile uint32_t blocks;        /* how many have come */
    volatile uint32_t next_time;     /* of the sample that comes next */
    volatile uint32_t head;          /* where it will go */
    volatile uint32_t sampled_from;  /* samples are whole from here ... */
    volatile uint32_t lost_from;     /* ... up to here, */
    volatile uint32_t trusted_from;  /* and again from here on */
    int16_t samples[CW_CHANNELS][CW_RING_SAMPLES + CW_TAPS];
} cw_ring;

/* What poll knows about the ADC as a clock. */
typedef struct {
    uint32_t blocks_seen;
    uint32_t edges_seen;
    bool is_running;
} cw_adc_watch;

/* Magnitudes at the probes of a window so far, summed. They give its roughness. */
typedef struct {
    int32_t bends; /* the second difference of each probe */
    int32_t steps; /* from probe to probe */
} cw_probe_sums;
#endif

#if CW_HAS_CRANK
/* How this engine's wheel differs from the test bench's. Keep it in non-volatile memory. */
typedef struct {
    uint32_t model_id;
    int16_t corrections[CW_TEETH_PER_TURN]; /* how late each tooth comes, in 2^-22 of a turn */
    uint16_t turns;                         /* of fuel cut that they were learnt from */
} cw_wheel;

typedef struct {
    cw_wheel wheel;
    uint32_t previous_turn_ticks; /* 0 if that turn was not trusted */
    uint8_t cut_turns;            /* whole turns in a row without fuel */
    uint8_t fuelled_turns;        /* and with it */
} cw_learner;
#endif

#endif
