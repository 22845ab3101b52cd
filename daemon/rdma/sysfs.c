#include "rdma/sysfs.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"

/* Part of libibverbs' stable ABI, but declared only in its header for providers. */
const char *ibv_get_sysfs_path(void);

const char *sysfs_root(void)
{
    return ibv_get_sysfs_path();
}

static bool read_line(int directory, const char *path, char *out, size_t size)
{
    out[0] = '\0';
    int fd = openat(directory, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    char line[256];
    ssize_t length = read(fd, line, sizeof line - 1);
    close(fd);
    if (length <= 0)
        return false;
    line[length] = '\0';
    line[strcspn(line, "\n")] = '\0';
    text_copy(out, size, line);
    return true;
}

bool sysfs_read_text(const char *directory, const char *name, char *out, size_t size)
{
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/%s", directory, name);
    return read_line(AT_FDCWD, path, out, size);
}

bool sysfs_read_number_at(int directory, const char *name, uint64_t *value)
{
    char text[32];
    if (!read_line(directory, name, text, sizeof text) || !isdigit((unsigned char)text[0]))
        return false;
    errno = 0;
    *value = strtoull(text, NULL, 10);
    return errno == 0;
}

bool sysfs_read_number(const char *directory, const char *name, uint64_t *value)
{
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/%s", directory, name);
    return sysfs_read_number_at(AT_FDCWD, path, value);
}
