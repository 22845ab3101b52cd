/* How fast each port's link is, and what its hardware should be able to carry. Calls block. */
#pragma once

#include "host/inventory.h"

/* Corrects Ethernet ports by their interfaces, and counts the members of bonds. A bond's port tells
 * the rate of one member, and before Linux 6.6 some drivers say 100 Gb/s for any link above 40. */
void port_rates_correct(struct inventory *inventory);

/* Fills in each port's `pcie_bits_per_s` and `usable_bits_per_s`, from each device's `narrowest`.
 */
void port_rates_read(struct inventory *inventory);

/* Whether it is a software device, whose link rate means nothing. `pci` may be empty. */
bool port_rates_is_software(const char *sysfs_path, const char *pci);
