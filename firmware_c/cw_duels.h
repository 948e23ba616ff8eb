/* One-against-one voting. Margins come for classes (0, 1), (0, 2) ... (1, 2) and so on, and one above 0 is
 * a vote for the first of its pair. The first class with the most votes scores 0, and each other one minus the
 * margin by which the winner beat it, or -1 if it did not.
 */
#ifndef CW_DUELS_H
#define CW_DUELS_H

#include "cw_decide.h"

CW_INLINE void cw_duels(int32_t *scores, const int32_t *margins, uint32_t classes)
{
    uint32_t duel = 0u;

    cw_zero(scores, classes);
    for (uint32_t first = 0u; first < classes; first++) {
        for (uint32_t second = first + 1u; second < classes; second++) {
            scores[(margins[duel] > 0) ? first : second] += 1;
            duel++;
        }
    }
    const uint32_t winner = cw_highest(scores, classes);
    scores[winner] = 0;
    duel = 0u;
    for (uint32_t first = 0u; first < classes; first++) {
        for (uint32_t second = first + 1u; second < classes; second++) {
            if (first == winner) {
                scores[second] = (margins[duel] > 0) ? -margins[duel] : -1;
            }
            if (second == winner) {
                scores[first] = (margins[duel] < 0) ? margins[duel] : -1;
            }
            duel++;
        }
    }
}

#endif
