#include "sweep/topology_files.h"

#include <string.h>

#include "base/text.h"
#include "peer/signature.h"
#include "request/field.h"

#define MAX_FILES 64

bool topology_files_are_in(const json_t *body)
{
    const json_t *given = json_object_get(body, "topology");
    return json_is_string(given) || json_is_array(given);
}

static size_t count_texts(const json_t *given)
{
    return json_is_array(given) ? json_array_size(given) : 1;
}

static const json_t *text_at(const json_t *given, size_t index)
{
    return json_is_array(given) ? json_array_get(given, index) : given;
}

static bool refuse_text(const json_t *given, size_t index, const char *why, struct problem *problem)
{
    char pointer[32] = "/topology";
    if (json_is_array(given))
        text_append(pointer, sizeof pointer, "/%zu", index);
    return field_refuse(problem, "invalid_field", pointer, NULL, NULL, "%s", why);
}

static bool read_texts(const json_t *given, struct topology_files *files, struct problem *problem)
{
    const char *texts[MAX_FILES];
    struct topology_error error = {0};
    size_t count = count_texts(given);
    if (count == 0 || count > MAX_FILES)
        return field_refuse(problem, "invalid_field", "/topology", NULL, NULL,
                            "it takes the texts of 1 to %d files", MAX_FILES);
    for (size_t i = 0; i < count; i++)
        if (!(texts[i] = json_string_value(text_at(given, i))))
            return refuse_text(given, i, "it takes a file's text", problem);
    files->topology = topology_read(texts, count, &error);
    if (error.out_of_memory)
        return problem_no_memory(problem);
    return files->topology || refuse_text(given, error.text, error.why, problem);
}

/* The digest of the texts' digests. */
static json_t *make_reference(const json_t *given, const struct topology *topology)
{
    char digests[MAX_FILES][SIGNATURE_HEX_BYTES];
    char id[SIGNATURE_HEX_BYTES];
    size_t bytes = 0;
    for (size_t i = 0; i < count_texts(given); i++) {
        const json_t *text = text_at(given, i);
        signature_digest(json_string_value(text), json_string_length(text), digests[i]);
        bytes += json_string_length(text);
    }
    signature_digest((const char *)digests, count_texts(given) * sizeof *digests, id);
    json_t *kinds = json_array();
    for (enum topology_kind kind = 0; kind < TOPOLOGY_KIND_COUNT; kind++)
        if (topology->has_kind[kind])
            json_array_append_new(kinds, json_string(topology_kind_name(kind)));
    return json_pack("{ss sI so}", "sha256", id, "bytes", (json_int_t)bytes, "kinds", kinds);
}

bool topology_files_take(json_t *body, struct topology_files *files, struct problem *problem)
{
    json_t *given = json_object_get(body, "topology");
    if (!read_texts(given, files, problem))
        return false;
    json_t *reference = make_reference(given, files->topology);
    files->stored = json_pack("{ss sO}", "id", topology_files_id(reference), "texts", given);
    return (json_object_set_new(body, "topology", reference) == 0 && files->stored) ||
           problem_no_memory(problem);
}

bool topology_files_restore(struct topology_files *files, struct problem *problem)
{
    return read_texts(json_object_get(files->stored, "texts"), files, problem);
}

void topology_files_clear(struct topology_files *files)
{
    json_decref(files->stored);
    topology_unref(files->topology);
    *files = (struct topology_files){0};
}

const char *topology_files_id(const json_t *reference)
{
    const char *id = json_string_value(json_object_get(reference, "sha256"));
    return id && strlen(id) == SIGNATURE_HEX_BYTES - 1 ? id : NULL;
}
