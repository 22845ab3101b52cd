/* Payloads that both hosts can compute, for `verify`. The bytes are part of the peer protocol. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Tells apart the messages of different tests, queue pairs and places in the stream. */
uint64_t payload_key(uint64_t secret, unsigned qp, uint64_t message);

void payload_fill(char *buffer, size_t size, uint64_t key);

/* Overwrites every byte with a value that differs from the pattern's. */
void payload_spoil(char *buffer, size_t size, uint64_t key);

/* The offset of the first wrong byte, or `size` when there is none. */
size_t payload_check(const char *buffer, size_t size, uint64_t key);

uint8_t payload_byte(uint64_t key, size_t offset);
