/* A daemon that `rdmabench run` starts, and that lives only while that client does. They talk in
 * lines over its standard input and output, so that no secret is on a command line:
 *
 *   out  TEMPORARY_MARK listening NAME PORT ADDRESS   ADDRESS is for a NAME that does not resolve
 *   in   {"token": ..., "hosts": ...}                 see base/members_json.h
 *   out  TEMPORARY_MARK serving NAME
 *
 * The client also sends an empty line each second. At the end of the input, or after
 * TEMPORARY_SILENCE_S without any, the process ends within TEMPORARY_STOP_S. */
#pragma once

#include "base/members.h"
#include "http/listener.h"

#define TEMPORARY_MARK "@rdmabenchd "
#define TEMPORARY_SILENCE_S 10
#define TEMPORARY_STOP_S 3

struct temporary {
    const char *name;
    struct listener listener;
    const struct members *members;
};

/* Listens, and waits for the client's orders. Without a `name` it takes the Slurm node's. Gives
 * the config, or NULL and `error`. Either way the caller releases `members`. */
const struct config *temporary_open(struct temporary *temporary, const char *name,
                                    char error[CONFIG_ERROR_BYTES]);

/* Tells the client that calls are answered. */
void temporary_announce(const struct temporary *temporary);
