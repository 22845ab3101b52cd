/* Reading a daemon's JSON by dotted paths, such as "forward.latency.p50_ns". What is missing or
 * null is never an error: the daemon may be of another version. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Whether an argument that is an id or a saved file is the file. */
bool reply_names_file(const char *name);

/* One that --json saved. A new reference, or NULL after printing why. */
json_t *reply_load(const char *file);

/* Lent; NULL for null too. */
json_t *reply_get(const json_t *json, const char *path);

/* Lent; `otherwise` when there is no text. */
const char *reply_text(const json_t *json, const char *path, const char *otherwise);

/* NaN when there is no number. */
double reply_number(const json_t *json, const char *path);

bool reply_is(const json_t *json, const char *path, const char *text);

/* Whether a test, a sweep or an acceptance has ended. */
bool reply_is_finished(const json_t *document);
