#include "engine/payload.h"

#include <endian.h>
#include <string.h>

/* Odd, so that no two words of a message are the same. */
#define WORD_STEP UINT64_C(0x9e3779b97f4a7c15)
#define WORD_BYTES sizeof(uint64_t)

uint64_t payload_key(uint64_t secret, unsigned qp, uint64_t message)
{
    uint64_t key = (secret ^ (uint64_t)qp << 48) + message * WORD_STEP;
    key = (key ^ key >> 32) * WORD_STEP;
    return key ^ key >> 29;
}

static uint64_t word_at(uint64_t key, size_t offset)
{
    return key + offset / WORD_BYTES * WORD_STEP;
}

uint8_t payload_byte(uint64_t key, size_t offset)
{
    return (uint8_t)(word_at(key, offset) >> offset % WORD_BYTES * 8);
}

static void fill(char *buffer, size_t size, uint64_t key, uint64_t flip)
{
    size_t offset = 0;
    for (; offset + WORD_BYTES <= size; offset += WORD_BYTES) {
        uint64_t word = htole64(word_at(key, offset) ^ flip);
        memcpy(buffer + offset, &word, WORD_BYTES);
    }
    for (; offset < size; offset++)
        buffer[offset] = (char)(payload_byte(key, offset) ^ flip);
}

void payload_fill(char *buffer, size_t size, uint64_t key)
{
    fill(buffer, size, key, 0);
}

void payload_spoil(char *buffer, size_t size, uint64_t key)
{
    fill(buffer, size, key, UINT64_MAX);
}

size_t payload_check(const char *buffer, size_t size, uint64_t key)
{
    size_t offset = 0;
    for (; offset + WORD_BYTES <= size; offset += WORD_BYTES) {
        uint64_t word = htole64(word_at(key, offset));
        if (memcmp(buffer + offset, &word, WORD_BYTES) != 0)
            break;
    }
    while (offset < size && (uint8_t)buffer[offset] == payload_byte(key, offset))
        offset++;
    return offset;
}
