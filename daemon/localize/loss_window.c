#include "localize/loss_window.h"

#include <string.h>

#include "base/number.h"

int loss_window_slots_after(const struct loss_window *window, enum span span, int64_t then_s)
{
    int64_t slot_s = window_slot_s(span);
    return (int)number_clamp(window->now_s / slot_s - then_s / slot_s, 0, WINDOW_SLOTS);
}

void loss_window_add(struct loss_window *window, int64_t now_s, struct loss_count count)
{
    int64_t then_s = window->now_s;
    window->now_s = now_s;
    for (enum span span = 0; span < 2; span++) {
        struct loss_count *slots = window->slots[span];
        size_t passed = (size_t)loss_window_slots_after(window, span, then_s);
        for (size_t i = WINDOW_SLOTS - passed; i < WINDOW_SLOTS; i++)
            window->totals[span] = loss_count_since(window->totals[span], slots[i]);
        memmove(slots + passed, slots, (WINDOW_SLOTS - passed) * sizeof *slots);
        memset(slots, 0, passed * sizeof *slots);
        loss_count_add(slots, count);
        loss_count_add(&window->totals[span], count);
    }
}
