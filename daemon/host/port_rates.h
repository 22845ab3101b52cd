/* What each port's hardware should be able to carry. */
#pragma once

#include "host/inventory.h"

/* Fills in each port's `pcie_bits_per_s` and `usable_bits_per_s`, from each device's `narrowest`.
 * Blocks. */
void port_rates_read(struct inventory *inventory);

/* Whether it is a software device, whose link rate means nothing. `pci` may be empty. Blocks. */
bool port_rates_is_software(const char *sysfs_path, const char *pci);
