/* How fast a port's link is. Both calls block. */
#pragma once

#include "host/inventory.h"

/* As the RDMA driver reports it; 0 when unknown. */
int64_t link_rate_of_port(const struct device *device, int number,
                          const struct ibv_port_attr *attr);

/* Corrects Ethernet ports by their interfaces, and counts the members of bonds. A bond's port tells
 * the rate of one member, and before Linux 6.6 some drivers say 100 Gb/s for any link above 40. */
void link_rate_correct(struct inventory *inventory);
