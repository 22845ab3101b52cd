/* A cell is what /matrix needs of a passed link, in a tenth of a row's bytes. On disk it is
 * little-endian: 20 bits each of sender and receiver, then the figure as a float without its sign
 * and last 7 bits. */
#pragma once

#include <endian.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#define CELL_BYTES 8

struct cell {
    uint32_t sender;
    uint32_t receiver;
    double figure; /* to five digits; NaN when not measured */
};

static inline uint64_t cell_pack(struct cell cell)
{
    float figure = fabsf((float)cell.figure);
    uint32_t bits = 0;
    memcpy(&bits, &figure, sizeof bits);
    return htole64((uint64_t)cell.sender << 44 | (uint64_t)cell.receiver << 24 | (bits + 64) >> 7);
}

static inline struct cell cell_unpack(const void *bytes)
{
    uint64_t word = 0;
    memcpy(&word, bytes, sizeof word);
    word = le64toh(word);
    uint32_t bits = (uint32_t)(word & 0xffffff) << 7;
    float figure = 0;
    memcpy(&figure, &bits, sizeof figure);
    return (struct cell){(uint32_t)(word >> 44), (uint32_t)(word >> 24 & 0xfffff), figure};
}
