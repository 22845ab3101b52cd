#include "base/authority_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/authority.h"
#include "base/textfile.h"

void authority_file_path(const char *token_file, char path[PATH_MAX])
{
    const char *slash = strrchr(token_file, '/');
    (void)snprintf(path, PATH_MAX, "%.*sfleet-ca.pem", slash ? (int)(slash + 1 - token_file) : 0,
                   token_file);
}

bool authority_file_is_current(const char *path, const struct tokens *tokens)
{
    char why[256];
    char *pem = textfile_read(path, why, sizeof why);
    bool current = pem && authority_matches(pem, tokens);
    free(pem);
    return current;
}

static bool replace(const char *path, const char *text)
{
    char draft[PATH_MAX + sizeof ".XXXXXX"];
    (void)snprintf(draft, sizeof draft, "%s.XXXXXX", path);
    int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return false;
    errno = ENOSPC; /* what a short write means */
    bool written = write(fd, text, strlen(text)) == (ssize_t)strlen(text) &&
                   fchmod(fd, S_IRUSR | S_IWUSR | S_IRGRP | S_IROTH) == 0 && fsync(fd) == 0 &&
                   rename(draft, path) == 0;
    int failure = errno;
    close(fd);
    if (!written)
        unlink(draft);
    errno = failure;
    return written;
}

bool authority_file_write(const char *path, const struct tokens *tokens)
{
    char *pem = authority_certificates(tokens);
    errno = ENOMEM;
    bool written = pem && replace(path, pem);
    int failure = errno;
    free(pem);
    errno = failure;
    return written;
}
