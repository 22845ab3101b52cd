/* An acceptance as it is handed over. Both forms are made from its document alone, in whichever
 * state that is, and on any thread. The text is from malloc; NULL means a lack of memory. */
#pragma once

#include <jansson.h>

/* What a browser may do with the page: apply its own style, and nothing else. */
#define REPORT_POLICY "default-src 'none'; style-src 'unsafe-inline'"

typedef char *report_fn(const json_t *acceptance, size_t *size);

/* One HTML page, with no script and no reference to anything outside it. */
report_fn report_html;

/* JUnit XML, which is green only for an acceptance that completed and passed. */
report_fn report_junit;
