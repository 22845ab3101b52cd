/* Asks lldpd on its socket, through its own library, since only that knows the protocol of its
 * version. Its program lldpctl is no use: on Debian only the group adm may run it. One thread at a
 * time. */
#pragma once

#include "host/lldp.h"

enum lldpd_state {
    LLDPD_ABSENT,
    LLDPD_DENIED, /* this user is not in its socket's group */
    LLDPD_SILENT, /* it does not answer in time, or not so that its library understands */
    LLDPD_ANSWERS,
};

/* Loads the library and looks for the socket. LLDPD_SILENT when it can be asked. */
enum lldpd_state lldpd_find(void);

/* After lldpd_find, fills a zeroed `table`, whose `entries` the caller frees. It blocks, at most
 * until `deadline_ns`. */
enum lldpd_state lldpd_ask(struct lldp_table *table, int64_t deadline_ns);

const char *lldpd_state_name(enum lldpd_state state);
