/* Puts into a `struct http` why a call failed. Each returns false. */
#pragma once

#include "transfer.h"

bool http_error(struct http *http, enum status status, const char *hint, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* There was no reply. */
bool http_error_no_answer(const struct transfer *transfer);

/* The reply does not show that the daemon holds the token and took the signature. */
bool http_error_unproven(const struct transfer *transfer);

/* The reply is a refusal, or not from a daemon. */
bool http_error_refused(const struct transfer *transfer);
