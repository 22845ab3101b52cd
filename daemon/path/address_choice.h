/* The ports that a request's `address` fields choose. No I/O.
 *
 * An address stands for the port that has it. Where another is named it does so only with
 * `connect: cm`, as with the connection manager itself, and the peer's address then also overrules
 * a local device that is not on its subnet while another is. */
#pragma once

#include "path/path.h"

/* Turns the addresses into the sides' other fields. Each of `notes`, by enum role, gets a warning's
 * text or stays empty. False and `fault` for a source address that the connection manager could not
 * use, or an overruled device that is missing or down. */
bool address_choice_apply(const struct port_list *const port_lists[2], struct request *request,
                          char notes[2][PATH_NOTE_BYTES], struct fault *fault);
