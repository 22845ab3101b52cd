/* Why a request was refused before anything ran: an RFC 9457 problem. Plain data. */
#pragma once

#include <stdbool.h>

struct problem {
    unsigned status;   /* HTTP */
    const char *code;  /* a literal */
    char detail[512];  /* a sentence that stands alone */
    char pointer[128]; /* JSON pointer of the bad field; this and the rest may be empty */
    char given[128];
    char allowed[1024];
};

/* Clears `problem` and fills in its first three members. Returns false. */
bool problem_set(struct problem *problem, unsigned status, const char *code, const char *format,
                 ...) __attribute__((format(printf, 4, 5)));

/* problem_set for 503 `out_of_memory`. */
bool problem_no_memory(struct problem *problem);
