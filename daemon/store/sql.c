#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "store/internal.h"

#define KEPT_STATEMENTS 64

void sql_fail(struct sql *sql, int code)
{
    if (sql_failed(sql))
        return;
    int last_errno = errno; /* sqlite3_system_errno misses a failed commit */
    bool from_sqlite = sql->db && sqlite3_errcode(sql->db) == code;
    sql->code = code & 0xff;
    sql->system_errno =
        from_sqlite && (sql->code == SQLITE_IOERR || sql->code == SQLITE_CANTOPEN) ? last_errno : 0;
    text_copy(sql->error, sizeof sql->error,
              from_sqlite ? sqlite3_errmsg(sql->db) : sqlite3_errstr(code));
    if (sql->system_errno)
        text_append(sql->error, sizeof sql->error, " (%s)", strerror(sql->system_errno));
}

bool sql_failed(const struct sql *sql)
{
    return sql->code != SQLITE_OK;
}

static bool check(struct sql *sql, int code)
{
    if (code != SQLITE_OK)
        sql_fail(sql, code);
    return !sql_failed(sql);
}

static sqlite3_stmt *prepare(struct sql *sql, const char *text)
{
    for (size_t i = 0; i < sql->statement_count; i++) {
        if (strcmp(sqlite3_sql(sql->statements[i]), text) == 0) {
            sqlite3_reset(sql->statements[i]);
            return sql->statements[i];
        }
    }
    sqlite3_stmt **grown =
        reallocarray(sql->statements, sql->statement_count + 1, sizeof(sqlite3_stmt *));
    if (!grown) {
        sql_fail(sql, SQLITE_NOMEM);
        return NULL;
    }
    sql->statements = grown;
    sqlite3_stmt *statement = NULL;
    if (check(sql,
              sqlite3_prepare_v3(sql->db, text, -1, SQLITE_PREPARE_PERSISTENT, &statement, NULL)))
        grown[sql->statement_count++] = statement;
    return statement;
}

static int bind_json(sqlite3_stmt *statement, int index, const json_t *json)
{
    if (!json)
        return sqlite3_bind_null(statement, index);
    char *text = json_dumps(json, JSON_COMPACT | JSON_ENCODE_ANY);
    return text ? sqlite3_bind_text(statement, index, text, -1, free) : SQLITE_NOMEM;
}

static int bind_blob(sqlite3_stmt *statement, int index, const struct iovec *blob)
{
    return sqlite3_bind_blob64(statement, index, blob->iov_base, blob->iov_len, SQLITE_STATIC);
}

static sqlite3_stmt *query(struct sql *sql, const char *text, const char *types, va_list args)
{
    sqlite3_stmt *statement = sql_failed(sql) ? NULL : prepare(sql, text);
    for (int i = 1; statement && *types; i++, types++) {
        int code = SQLITE_MISUSE;
        if (*types == 'i')
            code = sqlite3_bind_int64(statement, i, va_arg(args, int64_t));
        else if (*types == 'd')
            code = sqlite3_bind_double(statement, i, va_arg(args, double));
        else if (*types == 's')
            code = sqlite3_bind_text(statement, i, va_arg(args, const char *), -1, SQLITE_STATIC);
        else if (*types == 'j')
            code = bind_json(statement, i, va_arg(args, const json_t *));
        else if (*types == 'b')
            code = bind_blob(statement, i, va_arg(args, const struct iovec *));
        if (!check(sql, code))
            return NULL;
    }
    return statement;
}

sqlite3_stmt *sql_query(struct sql *sql, const char *text, const char *types, ...)
{
    va_list args;
    va_start(args, types);
    sqlite3_stmt *statement = query(sql, text, types, args);
    va_end(args);
    return statement;
}

bool sql_row(struct sql *sql, sqlite3_stmt *statement)
{
    if (!statement || sql_failed(sql))
        return false;
    int code = sqlite3_step(statement);
    if (code != SQLITE_ROW && code != SQLITE_DONE)
        sql_fail(sql, code);
    return code == SQLITE_ROW;
}

bool sql_run(struct sql *sql, const char *text, const char *types, ...)
{
    va_list args;
    va_start(args, types);
    sqlite3_stmt *statement = query(sql, text, types, args);
    va_end(args);
    while (sql_row(sql, statement))
        continue;
    return !sql_failed(sql);
}

int64_t sql_integer(struct sql *sql, int64_t otherwise, const char *text, const char *types, ...)
{
    va_list args;
    va_start(args, types);
    sqlite3_stmt *statement = query(sql, text, types, args);
    va_end(args);
    if (!sql_row(sql, statement))
        return otherwise;
    if (sqlite3_column_type(statement, 0) != SQLITE_NULL)
        otherwise = sqlite3_column_int64(statement, 0);
    check(sql, sqlite3_reset(statement));
    return otherwise;
}

json_t *sql_column_json(struct sql *sql, sqlite3_stmt *statement, int column)
{
    if (sqlite3_column_type(statement, column) == SQLITE_NULL)
        return NULL;
    const char *text = (const char *)sqlite3_column_text(statement, column);
    json_error_t error = {0};
    json_t *json = text ? json_loads(text, JSON_DECODE_ANY | JSON_ALLOW_NUL, &error) : NULL;
    /* jansson leaves the error empty when an allocation fails. */
    bool no_memory = !error.text[0] || json_error_code(&error) == json_error_out_of_memory;
    if (!json)
        sql_fail(sql, no_memory ? SQLITE_NOMEM : SQLITE_CORRUPT);
    return json;
}

bool sql_script(struct sql *sql, const char *text)
{
    return !sql_failed(sql) && check(sql, sqlite3_exec(sql->db, text, NULL, NULL, NULL));
}

static void forget_statements(struct sql *sql)
{
    for (size_t i = 0; i < sql->statement_count; i++)
        sqlite3_finalize(sql->statements[i]);
    free(sql->statements);
    sql->statements = NULL;
    sql->statement_count = 0;
}

void sql_end_transaction(struct sql *sql)
{
    for (size_t i = 0; i < sql->statement_count; i++) {
        sqlite3_reset(sql->statements[i]);
        sqlite3_clear_bindings(sql->statements[i]);
    }
    if (!sql_run(sql, "COMMIT", "") && sql->db && !sqlite3_get_autocommit(sql->db))
        sqlite3_exec(sql->db, "ROLLBACK", NULL, NULL, NULL);
    if (sql->statement_count > KEPT_STATEMENTS)
        forget_statements(sql);
}

void sql_close(struct sql *sql, bool tidy)
{
    forget_statements(sql);
    if (sql->db && !tidy)
        sqlite3_db_config(sql->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    sqlite3_close(sql->db);
    sql->db = NULL;
}

int64_t sql_used_bytes(struct sql *sql)
{
    int64_t pages = sql_integer(sql, 0, "PRAGMA page_count", "") -
                    sql_integer(sql, 0, "PRAGMA freelist_count", "");
    return pages * sql_integer(sql, 0, "PRAGMA page_size", "");
}
