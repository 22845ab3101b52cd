/* What a sweep's suspects say of the fabric. Each `sentence` has SENTENCE_BYTES, and is appended
 * to.
 */
#pragma once

#include "sweep/internal.h"

/* For a switch, an uplink or a group: what it is, and after its symptom what showed that. */
void explain_fabric_subject(char *sentence, const struct sweep *sweep,
                            const struct suspect *suspect);
void explain_fabric_evidence(char *sentence, const struct suspect *suspect);

/* After a port's name: where it is plugged in, and where it belongs. */
void explain_fabric_places(char *sentence, const struct sweep *sweep,
                           const struct miscabled_port *miscabled);

/* Sets `switches`, and the member that its scope calls for. */
void explain_fabric_members(json_t *json, const struct sweep *sweep, const struct suspect *suspect);
