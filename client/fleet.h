/* The fleet as its mesh sees it, for people. Documents are lent. */
#pragma once

#include "output.h"

/* Of a status or a severity. */
enum style fleet_style(const char *status);

/* Each ends the line that the caller may have begun. */
void fleet_print_status(const json_t *fleet);
void fleet_print_suspect_name(const json_t *suspect);

/* A document of /v1/fleet: its status, suspects, fabric, grid and unknown hosts. */
void fleet_print_report(const json_t *fleet);

/* A document of /v1/fleet/history. */
void fleet_print_history(const json_t *history);

struct http;

/* Prints the report and then each change, or with `json` each event as a line. It connects again
 * whenever the stream breaks, so it returns only if the first try fails, or the output does. */
void fleet_watch(struct http *http, bool json);
