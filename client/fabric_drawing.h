/* A fabric in text: a mark for each switch, tier by tier, and then the links around each suspect.
 */
#pragma once

#include <jansson.h>

/* Takes a document's `topology` and its suspects; either may be NULL. Prints a blank line first,
 * and nothing at all when no switch is known. */
void fabric_drawing_print(const json_t *fabric, const json_t *suspects);
