/* Holds CA50 at a target, from the firmware's estimate alone. It is an integral controller, whose
 * output moves the burn as a valve timing or an intake temperature would.
 */
#include "hcci.h"

#define GAIN_DIVISOR 6           /* each cycle corrects a sixth of the error, as CA50 scatters */
#define MOST_STEP_CENTIDEG 60    /* so that the cycles before a fault shows do little harm */
#define MOST_DELAY_CENTIDEG 3000 /* the actuator's reach, either way */

bool controller_start(void);
hcci_status controller_cycle(const int16_t *samples, uint16_t rpm, int32_t target_centideg);
int32_t controller_delay_centideg(void);

static hcci_state state;
static int32_t delay_centideg;

static int32_t clamped(int32_t value, int32_t most)
{
    if (value > most) {
        return most;
    }
    if (value < -most) {
        return -most;
    }
    return value;
}

/* Call it once: the firmware's checks learn from cycle to cycle, and init clears that. */
bool controller_start(void)
{
    delay_centideg = 0;
    return hcci_init(&state, &hcci_calibration) == HCCI_OK;
}

hcci_status controller_cycle(const int16_t *samples, uint16_t rpm, int32_t target_centideg)
{
    hcci_result result;
    const hcci_status status = hcci_run(&state, samples, rpm, &result);

    /* With no decision, or with a misfire, which has no CA50, the actuator stays where it is. */
    if ((status == HCCI_OK) && (result.ca50_centideg != HCCI_NO_CA50)) {
        /* Past the trained range the estimate is only a bound. The error then has the right sign
         * as long as the target lies inside that range. */
        const int32_t error = target_centideg - result.ca50_centideg;
        const int32_t step = clamped(error / GAIN_DIVISOR, MOST_STEP_CENTIDEG);

        delay_centideg = clamped(delay_centideg + step, MOST_DELAY_CENTIDEG);
    }
    return status;
}

/* How much later than by itself the engine is to burn. */
int32_t controller_delay_centideg(void)
{
    return delay_centideg;
}
