/* Tells a caller that speaks plain HTTP to the TLS port what is wrong. GnuTLS would just hang up.
 */
#pragma once

#include <stdbool.h>

/* Has the kernel hold each new connection until its first bytes are there to look at. */
void plain_http_prepare(int listener);

/* Answers with 426 if the new connection has sent plain HTTP. True when that held a token. */
bool plain_http_refuse(int fd);
