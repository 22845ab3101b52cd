/* Writing tests. */
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "store/internal.h"

static const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static int64_t time_at(const json_t *document, const char *key)
{
    const char *text = text_at(document, key);
    int64_t wall_ms = 0;
    return text && units_parse_time(text, &wall_ms) ? MAX(wall_ms, 1) : clock_wall_ms();
}

static void add_keys_of_label(struct sql *sql, const json_t *document, const char *label,
                              int64_t position)
{
    bool responder =
        text_at(document, "role") && strcmp(text_at(document, "role"), "responder") == 0;
    /* To a responder, the request's peer is itself. */
    const char *peer = responder ? "" : text_at(json_object_get(document, "request"), "peer");
    char without_port[sizeof((struct store_filter){0}.peer)];
    text_copy(without_port, sizeof without_port, peer);
    char *colon = strrchr(without_port, ':');
    if (colon && !strchr(colon, ']'))
        *colon = '\0';

    const char *names[] = {
        "", peer, without_port,
        text_at(json_object_get(document, responder ? "local" : "remote"), "host")};
    int64_t outcome = outcome_of(text_at(document, "state"), text_at(document, "verdict"));
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
        if (names[i])
            sql_run(sql, "INSERT OR IGNORE INTO test_keys VALUES (lower(?), ?, ?, ?)", "ssii",
                    names[i], label, outcome, position);
}

static void replace_keys(struct sql *sql, const json_t *document, int64_t position)
{
    sql_run(sql, "DELETE FROM test_keys WHERE position = ?", "i", position);
    add_keys_of_label(sql, document, "", position);
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach (json_object_get(json_object_get(document, "request"), "labels"), name,
                         value) {
        char pair[sizeof((struct store_filter){0}.label)];
        text_format(pair, sizeof pair, "%s=%s", name,
                    json_is_string(value) ? json_string_value(value) : "");
        add_keys_of_label(sql, document, name, position);
        add_keys_of_label(sql, document, pair, position);
    }
}

static int64_t free_position(struct sql *sql, int64_t created_ms)
{
    int64_t position = created_ms * POSITIONS_PER_MS;
    while (sql_integer(sql, 0, "SELECT 1 FROM tests WHERE position = ?", "i", position))
        position++;
    return position;
}

void tests_write(struct sql *sql, json_t *document)
{
    const char *id = text_at(document, "id");
    int64_t position = sql_integer(sql, 0, "SELECT position FROM tests WHERE id = ?", "s", id);
    if (!position)
        position = free_position(sql, time_at(document, "created_at"));
    int64_t ended_ms = document_is_finished(document) ? time_at(document, "ended_at") : 0;

    json_t *summary = document_summary(document);
    sql_run(sql, PUT_INTO("tests"), "isijj", position, id, ended_ms, summary, document);
    json_decref(summary);
    if (!sql_failed(sql) && sqlite3_changes(sql->db) > 0)
        replace_keys(sql, document, position);
}
