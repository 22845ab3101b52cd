/* Small text files as people save them. */
#pragma once

#include <stddef.h>

#define TEXTFILE_BOM "\xef\xbb\xbf"

/* The whole file, terminated; the caller frees it. NULL and a clause in `error` when it cannot be
 * read, is over 16 MiB or is not UTF-8-like text. */
char *textfile_read(const char *path, char *error, size_t error_size);

/* The same with another limit. */
char *textfile_read_up_to(const char *path, size_t max_bytes, char *error, size_t error_size);

/* The same for what a spreadsheet or a shell on Windows may have written, so UTF-16 is taken too.
 * The result is valid UTF-8, in which a byte of any other encoding is '?'. */
char *textfile_read_export(const char *path, size_t max_bytes, char *error, size_t error_size);

/* textfile_read where the reason for a failure is of no interest. */
char *textfile_read_in(const char *directory, const char *file);

/* Where `text` goes on after a byte order mark, if it has one. */
const char *textfile_skip_bom(const char *text);

/* Cuts the next line off `*rest` (LF, CRLF or CR) and trims it, in place. NULL at the end. */
char *textfile_next_line(char **rest);

/* Trims in place. */
char *textfile_trim(char *text);
