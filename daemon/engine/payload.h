/* Payloads that both hosts can compute, for `verify`. The bytes are part of the peer protocol. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Tells apart the messages of different tests, queue pairs and places in the stream. */
uint64_t pattern_key(uint64_t secret, unsigned qp, uint64_t message);

void pattern_fill(char *buffer, size_t size, uint64_t key);

/* Leaves every byte different from the pattern's. */
void pattern_spoil(char *buffer, size_t size, uint64_t key);

/* The offset of the first wrong byte, or `size` when there is none. */
size_t pattern_check(const char *buffer, size_t size, uint64_t key);

uint8_t pattern_byte(uint64_t key, size_t offset);
