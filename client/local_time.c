#include "local_time.h"

#include <string.h>
#include <time.h>

#include "base/text.h"
#include "base/units.h"

const char *local_time_show(const char *stamp, char out[CLOCK_TEXT_BYTES])
{
    int64_t wall_ms = 0;
    struct tm local;
    text_copy(out, CLOCK_TEXT_BYTES, "-");
    if (units_parse_time(stamp, &wall_ms) && localtime_r(&(time_t){wall_ms / 1000}, &local))
        strftime(out, CLOCK_TEXT_BYTES, "%F %T", &local);
    return out;
}

const char *local_time_read(const char *text, char out[CLOCK_TEXT_BYTES])
{
    static const char *const formats[] = {"%F ", "%F %R ", "%F %T ", "%FT%R ", "%FT%T "};
    for (size_t i = 0; text && strspn(text, "0123456789") == 4 && i < ARRAY_LENGTH(formats); i++) {
        struct tm local = {.tm_isdst = -1};
        const char *rest = strptime(text, formats[i], &local);
        int day = local.tm_mday;
        time_t seconds = rest && !*rest ? mktime(&local) : -1;
        if (seconds >= 0 && local.tm_mday == day) {
            clock_format((int64_t)seconds * 1000, out);
            return out;
        }
    }
    return text;
}
