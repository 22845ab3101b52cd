/* An acceptance, for `accept` and for the commands that take its id. */
#pragma once

#include "http.h"

/* The members of a struct flag. */
#define REPORT_FLAG "report", "FILE", "Write the acceptance's report to this file, as one HTML page"
#define JUNIT_FLAG "junit", "FILE", "Write the acceptance to this file as JUnit XML, for CI"

/* Follows the acceptance `id`, or with none a new one from the invocation's body, writes its files
 * and prints it. Both give the exit status. */
int accept_follow(const struct invocation *invocation, struct http *http, const char *id);
int accept_show(const struct invocation *invocation, struct http *http, const char *id);

/* Whether it is a dry run. */
bool accept_is_plan(const json_t *acceptance);

/* The suspects first, then the stages, the rails, the limits and the verdict. */
void accept_print(const struct http *http, const json_t *acceptance);

/* "40 s", "12 min" or "8 h 05 min", since an estimate has no more digits. Returns `out`. */
const char *accept_rough_time(double seconds, char out[UNITS_TEXT_BYTES]);

/* Whether --report or --junit is given. */
bool accept_files_wanted(const struct invocation *invocation);

/* Whether their files could be written. It changes none. False after printing what is wrong. */
bool accept_files_check(const struct invocation *invocation);

/* Fetches and writes them. False after printing what went wrong, and how to try again. */
bool accept_files_write(const struct invocation *invocation, struct http *http, const char *id);
