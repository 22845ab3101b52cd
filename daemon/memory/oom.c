#include "memory/oom.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"

void oom_prefer_self(void)
{
    static const char highest[] = "1000";
    int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (fd < 0 || write(fd, highest, strlen(highest)) < 0)
        log_warning("cannot raise oom_score_adj (%s), so a kernel that is out of memory may kill "
                    "a job before this daemon",
                    strerror(errno));
    if (fd >= 0)
        close(fd);
}
