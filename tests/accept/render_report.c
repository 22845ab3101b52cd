/* Renders the acceptance on standard input, so that tests can make up fleets too large to run.
 * Usage: render_report report|junit */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "accept/report.h"

int main(int argc, char **argv)
{
    json_t *acceptance = argc == 2 ? json_loadf(stdin, 0, NULL) : NULL;
    if (!acceptance)
        return 2;
    size_t size = 0;
    char *text = (strcmp(argv[1], "junit") == 0 ? report_junit : report_html)(acceptance, &size);
    bool written = text && fwrite(text, 1, size, stdout) == size;
    free(text);
    json_decref(acceptance);
    return !written;
}
