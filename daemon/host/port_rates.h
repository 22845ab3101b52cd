/* What each port's hardware should be able to carry. */
#pragma once

#include "rdma/inventory.h"

/* Fills in each port's `pcie_bits_per_s` and `usable_bits_per_s`. It blocks and may wake the
 * devices, so a ping does without. */
void port_rates_read(struct inventory *inventory);
