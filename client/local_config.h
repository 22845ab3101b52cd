/* What this host's config file says about reaching its daemon, so that the client needs no
 * settings of its own. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/config.h"

#define LOCAL_CONFIG_ADDRESS_BYTES 300

/* Plain data. A text is empty where the config says nothing. */
struct local_config {
    char address[LOCAL_CONFIG_ADDRESS_BYTES]; /* HOST:PORT; empty without a usable file */
    char unusable[CONFIG_ERROR_BYTES];        /* why a file that exists was of no use */
    bool tls;
    char token_file[PATH_MAX];
    char read_token_file[PATH_MAX];
    char certificate_file[PATH_MAX];
    char ca_file[PATH_MAX];
    char authority_file[PATH_MAX]; /* where fleet-ca.pem would be; never empty */
};

/* Reads RDMABENCH_CONFIG, or else the service's file. */
void local_config_load(struct local_config *local);
