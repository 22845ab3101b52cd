/* The files of --report and --junit, which the daemon renders. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "accept.h"
#include "follow.h"
#include "output.h"

/* Each is also the end of its route. */
static const char *const outputs[] = {"report", "junit"};

bool accept_files_wanted(const struct invocation *invocation)
{
    return invocation_flag(invocation, "report") || invocation_flag(invocation, "junit");
}

static bool check_is_not_named_twice(const struct invocation *invocation, const char *output,
                                     const struct stat *file)
{
    static const char *const flags[] = {"report",   "junit",    "limits",     "baseline",
                                        "hostfile", "topology", "token-file", "cacert"};
    for (size_t i = 0; S_ISREG(file->st_mode) && i < ARRAY_LENGTH(flags); i++) {
        const char *path = invocation_flag(invocation, flags[i]);
        struct stat other;
        if (path && strcmp(flags[i], output) != 0 && stat(path, &other) == 0 &&
            other.st_dev == file->st_dev && other.st_ino == file->st_ino)
            return output_error("--%s would write over %s, the file of --%s", output, path,
                                flags[i]);
    }
    return true;
}

static bool check_file(const struct invocation *invocation, const char *output)
{
    const char *path = invocation_flag(invocation, output);
    if (!path)
        return true;
    if (strcmp(path, "-") == 0)
        return output_error("--%s takes the name of a file", output);
    struct stat file;
    bool exists = stat(path, &file) == 0;
    /* Opening a pipe would wait for its reader, and closing it would end that reader. */
    if (exists && S_ISFIFO(file.st_mode) && access(path, W_OK) == 0)
        return true;
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY, 0666);
    /* A byte in a new file finds a full disk. */
    bool good = fd >= 0 && fstat(fd, &file) == 0 && (exists || write(fd, "\n", 1) == 1);
    good = good ? check_is_not_named_twice(invocation, output, &file)
                : output_error("--%s: cannot write %s: %s", output, path, strerror(errno));
    if (fd < 0)
        return false;
    close(fd);
    /* `path` may be a link to the file that was made. */
    char *made = exists ? NULL : realpath(path, NULL);
    if (made)
        unlink(made);
    free(made);
    return good;
}

bool accept_files_check(const struct invocation *invocation)
{
    return check_file(invocation, outputs[0]) && check_file(invocation, outputs[1]);
}

static bool save(const char *path, const char *text)
{
    FILE *file = fopen(path, "we");
    bool written = file && fputs(text, file) >= 0;
    if (file && fclose(file) != 0)
        written = false;
    return written || output_error("cannot write %s: %s", path, strerror(errno));
}

/* The file is touched only once all of its text is here. */
static bool write_file(struct http *http, const char *id, const char *output, const char *path)
{
    char route[HTTP_PATH_BYTES];
    follow_path(route, ACCEPTANCES_PATH, id, "/");
    http_path_add(route, output);
    char *text = http_get_text(http, route);
    bool written =
        text ? save(path, text) : output_error("%s is not written: %s", path, http->error);
    free(text);
    if (!written && !http_is_temporary())
        output_error("to fetch it again: rdmabench show %s %s --%s FILE", http->origin, id, output);
    return written;
}

bool accept_files_write(const struct invocation *invocation, struct http *http, const char *id)
{
    bool written = true;
    for (size_t i = 0; i < ARRAY_LENGTH(outputs); i++) {
        const char *path = invocation_flag(invocation, outputs[i]);
        if (path && !write_file(http, id, outputs[i], path))
            written = false;
    }
    return written;
}
