#include "http/refusals.h"

#include <inttypes.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/log.h"
#include "http/connections.h"

#define PERIOD_NS (60 * NS_PER_S)
#define LINES_PER_PERIOD 10

void refusals_log(struct refusals *refusals, struct MHD_Connection *http, const char *what)
{
    if (clock_now_ns() >= refusals->period_end_ns) {
        if (refusals->left_out > 0)
            log_warning("%" PRId64 " earlier refusals were not logged", refusals->left_out);
        *refusals = (struct refusals){.period_end_ns = clock_now_ns() + PERIOD_NS};
    }
    if (refusals->logged == LINES_PER_PERIOD) {
        refusals->left_out++;
        return;
    }
    struct in6_addr source = connections_source(http);
    char text[INET6_ADDRSTRLEN];
    bool last = ++refusals->logged == LINES_PER_PERIOD;
    log_warning("refused %s: %s%s", address_ip_format(&source, text), what,
                last ? "; further refusals in this minute are only counted" : "");
}
