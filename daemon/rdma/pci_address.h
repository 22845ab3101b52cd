/* PCI addresses as text. It needs no RDMA library, so the client can use it. */
#pragma once

#include <stdint.h>

/* "0000:3b:00.1" or "3b:00.1" as a number that sorts in PCI order; -1 for any other text. */
int64_t pci_parse(const char *text);

#define PCI_TEXT_BYTES 20

/* The reverse, as sysfs spells it; empty for -1. */
void pci_format(int64_t address, char out[PCI_TEXT_BYTES]);
