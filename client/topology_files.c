#include "topology_files.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/textfile.h"
#include "names.h"
#include "output.h"
#include "path/topology_read.h"

#define POINTER "/topology"

static bool add_file(json_t *texts, const char *path)
{
    char error[256];
    char *text = textfile_read_export(strcmp(path, "-") == 0 ? "/dev/stdin" : path,
                                      TOPOLOGY_MAX_TEXT_BYTES, error, sizeof error);
    if (!text)
        return output_error("%s: %s", path, error);
    bool added = json_array_append_new(texts, json_string(text)) == 0;
    free(text);
    return added || output_error("out of memory");
}

bool topology_files_read(struct invocation *invocation)
{
    const json_t *paths = invocation_flags(invocation, "topology");
    if (!paths)
        return true;
    json_t *texts = json_array();
    bool read = true;
    for (size_t i = 0; read && i < json_array_size(paths); i++)
        read = add_file(texts, names_at(paths, i));
    json_object_set_new(invocation->body, "topology", texts);
    return read;
}

int topology_files_report(const struct invocation *invocation, struct http *http)
{
    const json_t *paths = invocation_flags(invocation, "topology");
    for (size_t i = 0; i < json_array_size(paths); i++) {
        char pointer[sizeof http->pointer];
        text_format(pointer, sizeof pointer, POINTER "/%zu", i);
        if (strcmp(http->pointer, pointer) == 0) {
            output_error("%s: %s", names_at(paths, i), http->error);
            return (int)http->status;
        }
    }
    return http_report(http);
}
