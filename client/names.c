#include "names.h"

#include "base/text.h"
#include "output.h"

#define MAX_BRIEF_NAMES 4

const char *names_at(const json_t *names, size_t index)
{
    const char *name = json_string_value(json_array_get(names, index));
    return name ? name : "?";
}

struct names_text names_brief(const json_t *names)
{
    struct names_text brief = {""};
    size_t count = json_array_size(names);
    if (count > MAX_BRIEF_NAMES)
        text_format(brief.text, sizeof brief.text, "%s ... %s (%zu)", names_at(names, 0),
                    names_at(names, count - 1), count);
    for (size_t i = 0; count <= MAX_BRIEF_NAMES && i < count; i++)
        text_append(brief.text, sizeof brief.text, "%s%s", i ? ", " : "", names_at(names, i));
    return brief;
}

void names_print(const json_t *names, size_t most)
{
    size_t count = json_array_size(names);
    for (size_t i = 0; i < count && i < most; i++)
        output_print(STYLE_PLAIN, "%s%s", i ? ", " : "", names_at(names, i));
    if (count > most)
        output_print(STYLE_PLAIN, " and %zu more", count - most);
}
