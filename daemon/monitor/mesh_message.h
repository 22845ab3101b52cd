/* What two hosts of the mesh tell each other: the call and its reply have the same form. No I/O. */
#pragma once

#include "localize/mesh_evidence.h"
#include "monitor/mesh_view.h"
#include "ping/ping.h"

#define MESH_METHOD "mesh"

/* A port, and its link with the other host's port on that rail. */
struct port_note {
    char device[PORT_NAME_BYTES];
    int port;
    char pci[PORT_PCI_BYTES];
    char rail[PORT_NAME_BYTES];
    int rail_index; /* lost ports keep their places in it */
    bool by_index;  /* the rail's name may mean nothing on other hosts */
    bool in_use;    /* it is up, or has been and should be */
    enum fabric fabric;
    struct ping_address address; /* zeroed without an endpoint */
    bool has_room;               /* for a further link */
    struct place *place;         /* a list of one; of none without a leaf */
    size_t place_count;

    uint64_t partner; /* the key of the link's far endpoint; 0, as is the rest, without a link */
    bool wants;       /* this end chose the link */
    struct link_account account;
    struct port_summary summary;
    bool is_troubled;
    /* While either end is troubled: what the port sends on this link, and with a leaf on all. */
    struct link_flows *flows;
    size_t flow_count;
};

struct mesh_message {
    char from[HOSTLIST_NAME_BYTES]; /* as in the fleet; empty while it does not know */
    char to[HOSTLIST_NAME_BYTES];
    char instance[64];
    int64_t made_ns; /* by the sender's clock; calls may overtake each other */
    struct port_note *ports;
    size_t port_count;
};

extern const struct codec_member mesh_message_members[];

/* Fills a zeroed `message` from anything; call codec_clear either way. */
bool mesh_message_read(const json_t *json, struct mesh_message *message);

/* The port in `theirs` that is on the rail of `own`, which is one of `ours`; or NULL. Both hosts
 * come to the same pairs. */
const struct port_note *mesh_find_counterpart(const struct mesh_message *ours,
                                              const struct port_note *own,
                                              const struct mesh_message *theirs);

/* Whether the two were paired by their order alone, on hosts that differ in their ports. */
bool mesh_pair_is_guessed(const struct mesh_message *ours, const struct port_note *own,
                          const struct mesh_message *theirs, const struct port_note *far);
