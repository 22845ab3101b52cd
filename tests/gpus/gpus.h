/* What the stand-ins for GPUs' libraries share. Their addresses fault when the CPU touches them,
 * and they export a memfd in place of a dma-buf.
 *
 * STANDIN_GPUS lists the GPUs' PCI addresses, parted by spaces. In the directory STANDIN_STATE each
 * keeps the file `held`, with the number of contexts and allocations, and fails each call that a
 * file is named after. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

int gpus_count(void);
void gpus_bus_id(char *id, int size, int ordinal);
bool gpus_fail(const char *call);
void gpus_hold(int change);

/* 0 on failure. Like the real drivers, it promises no whole pages. */
uint64_t gpus_allocate(size_t bytes);

/* These are false outside an allocation. */
bool gpus_free(uint64_t address);
bool gpus_fill(uint64_t address, int value, size_t bytes);

/* A memfd with the range at `offset`; -1 unless the range is whole pages that were zeroed. Its
 * name tells how it is mapped. An allocation whose NIC wrote below `offset` cannot be freed. */
int gpus_export(uint64_t address, size_t bytes, size_t offset, const char *name);
