/* A Cortex-M4 application around the four-cylinder firmware, for QEMU's mps2-an386 board.
 *
 * Two timer interrupts replay a recording in real time: one hands over blocks of ADC samples, and one tooth times.
 * The main loop polls for verdicts. A control task at a higher priority preempts all three every millisecond.
 */
#include "hcci.h"
#include "recording.h"

#ifndef LOAD_PERCENT
#define LOAD_PERCENT 30u /* of each millisecond, that the control task takes */
#endif

#define BOARD_HZ 25000000u
#define REGISTER(address) (*(volatile uint32_t *)(address))
#define SYSTICK(number) REGISTER(0xE000E010u + (4u * (number)))
#define SYSTICK_PRIORITY (*(volatile uint8_t *)0xE000ED23u)
#define IRQ_ENABLE REGISTER(0xE000E100u)
#define IRQ_PRIORITY(irq) (*(volatile uint8_t *)(0xE000E400u + (irq)))
#define BLOCK_IRQ 8u
#define TOOTH_IRQ 9u
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define BLOCKS (COUNT(samples) / HCCI_BLOCK_SAMPLES)

typedef struct {
    volatile uint32_t control, value, reload, clear;
} timer;

#define BLOCK_TIMER ((timer *)0x40000000u)
#define TOOTH_TIMER ((timer *)0x40001000u)
#define FREE_TIMER ((timer *)0x40002000u) /* the dual timer: load, value, control */

static hcci_engine engine;
hcci_result hcci_last_result; /* for the A2L */
static volatile uint32_t blocks_given, teeth_given;

static int semihost(uint32_t operation, const void *argument)
{
    register uint32_t r0 __asm__("r0") = operation;
    register const void *r1 __asm__("r1") = argument;

    __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
    return (int)r0;
}

static void report(const char *name, uint32_t value)
{
    static char digits[12];
    char *first = &digits[10];

    digits[10] = '\n';
    do {
        *--first = (char)('0' + (value % 10u));
        value /= 10u;
    } while (value > 0u);
    semihost(4u, name);
    semihost(4u, first);
}

/* Board ticks since the start. The recording's own times are those of the ECU's capture timer. */
static uint32_t now(void)
{
    return ~FREE_TIMER->value;
}

static uint32_t board_ticks(uint32_t time)
{
    return (uint32_t)(((uint64_t)(time - FIRST_TIME) * BOARD_HZ) / HCCI_TIMER_HZ);
}

/* Once, and never if nothing is left. */
static void ring_at(timer *alarm, uint32_t due, bool wanted)
{
    const int32_t left = (int32_t)(due - now());

    alarm->control = 0u;
    alarm->clear = 1u;
    alarm->reload = 0xFFFFFFFFu;
    alarm->value = (left > 1) ? (uint32_t)left : 2u;
    alarm->control = wanted ? 9u : 0u;
}

static uint32_t block_time(uint32_t number)
{
    return FIRST_TIME + (number * HCCI_BLOCK_SAMPLES * HCCI_TICKS_PER_SAMPLE);
}

/* A block is complete with its last sample. */
static void on_block(void)
{
    const uint32_t number = blocks_given++;

    hcci_engine_samples(&engine, &samples[number * HCCI_BLOCK_SAMPLES], HCCI_BLOCK_SAMPLES, block_time(number));
    ring_at(BLOCK_TIMER, board_ticks(block_time(number + 2u) - HCCI_TICKS_PER_SAMPLE), blocks_given < BLOCKS);
}

static void on_tooth(void)
{
    const uint32_t number = teeth_given++;

    hcci_engine_tooth(&engine, teeth[number], marks[number] != 0u);
    ring_at(TOOTH_TIMER, board_ticks(teeth[teeth_given % COUNT(teeth)]), teeth_given < COUNT(teeth));
}

/* Stands for other work. Each round is two instructions, of 32 ns each under run.py. */
static void control_task(void)
{
    uint32_t rounds = 1u + ((LOAD_PERCENT * 10000u) / 64u);

    __asm__ volatile("1: subs %0, #1\n bne 1b" : "+r"(rounds) : : "cc");
}

static bool is_expected(const hcci_verdict *verdict, const int32_t *row)
{
    return (verdict->cylinder == row[0]) && (verdict->rpm == row[1]) && ((int32_t)verdict->status == row[2]) &&
           (verdict->result.class_index == row[3]) && (verdict->result.confidence == row[4]) &&
           (verdict->result.ca50_centideg == row[5]);
}

static void start_timers(void)
{
    FREE_TIMER->control = 0xFFFFFFFFu;
    FREE_TIMER->reload = 0x82u;
    SYSTICK_PRIORITY = 0x00u;
    IRQ_PRIORITY(TOOTH_IRQ) = 0x40u;
    IRQ_PRIORITY(BLOCK_IRQ) = 0x80u;
    IRQ_ENABLE = (1u << BLOCK_IRQ) | (1u << TOOTH_IRQ);
    SYSTICK(1u) = (BOARD_HZ / 1000u) - 1u;
    SYSTICK(2u) = 0u;
    SYSTICK(0u) = 7u;
    ring_at(BLOCK_TIMER, board_ticks(block_time(1u) - HCCI_TICKS_PER_SAMPLE), true);
    ring_at(TOOTH_TIMER, board_ticks(teeth[0]), true);
}

/* A verdict is due before the next cylinder's window closes. One that comes later, or never, is a miss. */
static uint32_t run(void)
{
    static hcci_verdict verdict;
    uint32_t found = 0u, in_time = 0u, mismatches = 0u, slowest = 0u;
    bool last_round = false;

    mismatches += (hcci_self_test(&engine.state) != HCCI_OK) || (hcci_engine_init(&engine, &hcci_calibration) != HCCI_OK);
    start_timers();
    while (!last_round) {
        last_round = (teeth_given == COUNT(teeth)) && (blocks_given == BLOCKS);
        while (hcci_engine_poll(&engine, &verdict) && (found < COUNT(closes))) {
            const uint32_t latency = now() - board_ticks(closes[found]);
            const bool late = (verdict.status == HCCI_POLLED_LATE) || (latency > board_ticks(FIRST_TIME + DEADLINE));

            slowest = (latency > slowest) ? latency : slowest;
            in_time += !late;
            mismatches += !late && !is_expected(&verdict, &expected[6u * found]);
            hcci_last_result.ca50_centideg = verdict.result.ca50_centideg;
            found++;
        }
    }
    report("verdicts ", found);
    report("mismatches ", mismatches);
    report("missed deadlines ", COUNT(closes) - in_time);
    report("worst latency in microseconds ", slowest / (BOARD_HZ / 1000000u));
    return mismatches + (COUNT(closes) - in_time);
}

static void stop(uint32_t failed)
{
    semihost(0x18u, (const void *)(failed ? 0x20023u : 0x20026u));
}

static void on_fault(void)
{
    stop(1u);
}

/* The loader has put the data in place. */
static void on_reset(void)
{
    stop(run());
}

__attribute__((section(".vectors"), used)) static void (*const vectors[])(void) = {
    (void (*)(void))0x20100000u, on_reset, on_fault, on_fault,
    [15] = control_task, [16u + BLOCK_IRQ] = on_block, [16u + TOOTH_IRQ] = on_tooth,
};
