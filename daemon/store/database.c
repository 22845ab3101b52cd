/* The history's file: opening it, and going on when the disk is full or the file is damaged. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "store/internal.h"

#define FILE_NAME "history.db"
#define PROGRESS_STEPS 100

/* Without shared memory, which exclusive locking does away with, a full disk can still be read. */
#define READING_SETTINGS                                                                           \
    "PRAGMA locking_mode = EXCLUSIVE; PRAGMA cache_size = -1024; PRAGMA temp_store = MEMORY;"      \
    "PRAGMA cell_size_check = ON"

/* A commit is then a write without a sync: enough for kill -9, and safe on power loss. */
#define WRITING_SETTINGS                                                                           \
    "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 4194304"

static bool is_damaged(const struct sql *sql)
{
    return sql->code == SQLITE_CORRUPT || sql->code == SQLITE_NOTADB;
}

static bool is_full(const struct sql *sql)
{
    return sql->code == SQLITE_FULL || sql->system_errno == ENOSPC || sql->system_errno == EDQUOT ||
           sql->system_errno == EFBIG;
}

static int note_progress(void *arg)
{
    struct database *database = arg;
    atomic_store_explicit(&database->progressed, true, memory_order_relaxed);
    return 0;
}

/* SQLite reports a damaged format or version in the header as a plain error, or by opening the
 * file read-only. */
static bool check_file(struct database *database)
{
    struct sql *sql = &database->sql;
    sql_script(sql, READING_SETTINGS);
    bool usable = schema_is_usable(sql, database->refusal, sizeof database->refusal);
    if (sql->code == SQLITE_ERROR)
        sql->code = SQLITE_NOTADB;
    if (!usable || sqlite3_db_readonly(sql->db, "main") != 1)
        return usable;
    if (access(database->path, W_OK) == 0)
        sql_fail(sql, SQLITE_NOTADB);
    else
        text_copy(database->refusal, sizeof database->refusal, "this user may not write to it");
    return false;
}

static void connect_file(struct database *database)
{
    struct sql *sql = &database->sql;
    database->refusal[0] = '\0';
    int code =
        sqlite3_open_v2(database->path[0] ? database->path : ":memory:", &sql->db,
                        SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, NULL);
    if (code != SQLITE_OK)
        sql_fail(sql, code);
    else
        sqlite3_progress_handler(sql->db, PROGRESS_STEPS, note_progress, database);
    if (check_file(database)) {
        if (sql_integer(sql, 0, "PRAGMA user_version", "") == 0)
            sql_script(sql, "PRAGMA auto_vacuum = INCREMENTAL");
        sql_script(sql, WRITING_SETTINGS);
        sql_run(sql, "BEGIN", "");
        schema_migrate(sql);
        sql_end_transaction(sql);
    }
    if (database->refusal[0]) {
        sql_fail(sql, SQLITE_PERM);
        text_copy(sql->error, sizeof sql->error, database->refusal);
    }
    if (sql_failed(sql))
        sql_close(sql, false);
}

/* SQLite would apply the log to whichever file has the name next. So it goes into the file that
 * it belongs to, which is still open, or failing that it is removed. */
static void close_with_log(struct database *database)
{
    if (sqlite3_wal_checkpoint_v2(database->sql.db, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL) !=
        SQLITE_OK)
        (void)unlinkat(database->directory_fd, FILE_NAME "-wal", 0);
    sql_close(&database->sql, false);
}

/* Writes to a file that someone deleted or replaced would succeed, and be lost. */
static void drop_if_moved(struct database *database)
{
    int moved = 0;
    if (database->sql.db && database->path[0])
        sqlite3_file_control(database->sql.db, "main", SQLITE_FCNTL_HAS_MOVED, &moved);
    if (moved) {
        log_warning("history: %s was removed or replaced; opening it anew", database->path);
        close_with_log(database);
        database->recovered = false;
    }
}

static bool set_aside(struct database *database)
{
    char time[CLOCK_TEXT_BYTES];
    char name[96];
    char log_name[sizeof name + 4];
    char unique[5];
    clock_format(clock_wall_ms(), time);
    text_random_hex(unique, sizeof unique);
    text_format(name, sizeof name, FILE_NAME ".damaged-%.10s-%s", time, unique);
    text_format(log_name, sizeof log_name, "%s-wal", name);

    sql_close(&database->sql, false);
    int directory = database->directory_fd;
    if (directory < 0 || renameat(directory, FILE_NAME, directory, name) != 0)
        return false;
    /* The log holds the newest results, and a new file would discard it. */
    if (renameat(directory, FILE_NAME "-wal", directory, log_name) != 0 && errno != ENOENT) {
        (void)renameat(directory, name, directory, FILE_NAME);
        return false;
    }
    log_error("history: %s is damaged (%s); it is now %s, and a new one begins", database->path,
              database->sql.error, name);
    text_copy(database->set_aside_as, sizeof database->set_aside_as, name);
    database->health.files_set_aside++;
    return true;
}

static struct store_tally read_evictions(struct sql *sql)
{
    struct store_tally tally = {0};
    sqlite3_stmt *row =
        sql_query(sql, "SELECT tests, sweeps, links, first_ms, last_ms FROM evictions", "");
    if (sql_row(sql, row))
        tally = (struct store_tally){sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1),
                                     sqlite3_column_int64(row, 2), sqlite3_column_int64(row, 3),
                                     sqlite3_column_int64(row, 4)};
    sqlite3_reset(row);
    return tally;
}

#define NEXT_UNFINISHED(table)                                                                     \
    "SELECT position, document FROM " table                                                        \
    " WHERE ended_ms IS NULL AND position > ? ORDER BY position LIMIT 1"

/* Marks as interrupted the results that an earlier run left unfinished. */
static void recover(struct sql *sql, const char *next, void (*interrupt)(json_t *document),
                    void (*put)(struct sql *sql, json_t *document))
{
    int64_t after = 0;
    for (sqlite3_stmt *row; sql_row(sql, row = sql_query(sql, next, "i", after));) {
        after = sqlite3_column_int64(row, 0);
        json_t *document = sql_column_json(sql, row, 1);
        sqlite3_reset(row);
        interrupt(document);
        put(sql, document);
        json_decref(document);
    }
}

/* Returns whether it changed the file. */
static bool attempt(struct database *database, struct store_job *job)
{
    struct sql *sql = &database->sql;
    sql->code = SQLITE_OK;
    sql->system_errno = 0;
    if (job->writes)
        drop_if_moved(database);
    bool opening = !sql->db;
    if (opening)
        connect_file(database);
    if (!sql_run(sql, "BEGIN", ""))
        return false;

    int changes = sqlite3_total_changes(sql->db);
    /* Before any write of this run, so that whatever is unfinished belongs to an earlier one. */
    if (job->writes && !database->recovered) {
        recover(sql, NEXT_UNFINISHED("tests"), document_interrupt, tests_write);
        recover(sql, NEXT_UNFINISHED("sweeps"), sweep_interrupt_document, sweeps_write);
        recover(sql, NEXT_UNFINISHED("acceptances"), acceptance_interrupt_document,
                acceptances_write);
        recover(sql, NEXT_UNFINISHED("suspects"), suspect_interrupt_document, suspects_write);
    }
    job->unfinished = false;
    job->work(job, sql);
    bool changed = opening || (job->writes && sqlite3_total_changes(sql->db) != changes);
    sql_end_transaction(sql);
    if (sql_failed(sql))
        return false;

    database->recovered |= job->writes;
    if (changed) {
        database->health.tests = sql_integer(sql, 0, "SELECT tests FROM totals", "");
        database->health.bytes = sql_used_bytes(sql);
        database->health.evicted = read_evictions(sql);
        sql->code = SQLITE_OK;
    }
    return changed;
}

const char *database_name(const struct database *database)
{
    return database->path[0] ? database->path : "memory";
}

void health_set_state(struct store_health *health, enum store_state state)
{
    static const struct {
        const char *code;
        const char *hint;
    } findings[] = {
        [STORE_HEALTHY] = {NULL, NULL},
        [STORE_DISK_FULL] = {"history_disk_full",
                             "Free some space there before the daemon stops. Tests go on, and "
                             "results wait in memory until they can be written."},
        [STORE_FAILING] = {"history_failing",
                           "Check the disk and the state directory. Tests go on."},
        [STORE_DAMAGED] =
            {"history_damaged",
             "Check the disk. sqlite3's .recover may save results from the old file."},
    };
    health->state = state;
    health->code = findings[state].code;
    health->hint = findings[state].hint;
    health->detail[0] = '\0';
}

static void set_state(struct database *database, enum store_state state)
{
    struct store_health *health = &database->health;
    const char *path = database_name(database);
    enum store_state before = health->state;
    health_set_state(health, state);
    if (state == STORE_DAMAGED)
        text_format(health->detail, sizeof health->detail,
                    "The history in %s was damaged, and was set aside as %s.", path,
                    database->set_aside_as);
    else if (state != STORE_HEALTHY)
        text_format(health->detail, sizeof health->detail, "The history in %s cannot be %s: %s.",
                    path, state == STORE_DISK_FULL ? "written" : "used", database->sql.error);

    if (state == before || database->refusal[0])
        return;
    if (state == STORE_DISK_FULL || state == STORE_FAILING)
        log_error("history: %s", health->detail);
    else if (before == STORE_DISK_FULL || before == STORE_FAILING)
        log_info("history: writing works again");
}

/* Emptying the log lets the next write use its space again. */
static bool make_room(struct sql *sql)
{
    return sql->db && sqlite3_wal_checkpoint_v2(sql->db, NULL, SQLITE_CHECKPOINT_RESTART, NULL,
                                                NULL) == SQLITE_OK;
}

void database_run(struct database *database, struct store_job *job)
{
    struct sql *sql = &database->sql;
    bool changed = attempt(database, job);
    if ((is_damaged(sql) && set_aside(database)) || (is_full(sql) && make_room(sql)))
        changed = attempt(database, job);

    job->failed = sql_failed(sql);
    database->health.failed_writes += job->failed && job->writes;
    if (job->failed)
        set_state(database, is_full(sql) ? STORE_DISK_FULL : STORE_FAILING);
    else if (changed)
        set_state(database, database->health.files_set_aside ? STORE_DAMAGED : STORE_HEALTHY);
    job->health = database->health;
}

static void make_directories(const char *directory)
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s", directory);
    for (char *slash = path; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0755);
        *slash = '/';
    }
}

static bool lock_directory(struct database *database, const char *directory, char *error,
                           size_t size)
{
    make_directories(directory);
    if (mkdir(directory, 0750) == 0 || errno == EEXIST)
        database->directory_fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    char absolute[PATH_MAX];
    if (database->directory_fd < 0 || access(directory, W_OK | X_OK) != 0 ||
        !realpath(directory, absolute))
        return text_refuse(error, size, "cannot use the state directory %s: %s", directory,
                           strerror(errno));
    if (flock(database->directory_fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return text_refuse(error, size, "another rdmabenchd is using the state directory %s",
                           directory);
    if (snprintf(database->path, sizeof database->path, "%s/" FILE_NAME, absolute) >= PATH_MAX)
        return text_refuse(error, size, "the state directory's path is too long: %s", directory);
    return true;
}

bool database_open(struct database *database, const char *directory, struct store_job *job,
                   char *error, size_t size)
{
    database->directory_fd = database->losses_fd = -1;
    database->health.persistent = directory != NULL;
    if (directory && !lock_directory(database, directory, error, size))
        return false;
    losses_open(database);
    database_run(database, job);
    if (database->refusal[0])
        text_format(error, size, "cannot use %s: %s; it was left as it is", database->path,
                    database->refusal);
    return !database->refusal[0];
}

void database_close(struct database *database)
{
    drop_if_moved(database);
    sql_close(&database->sql, true);
    if (database->losses_fd >= 0)
        close(database->losses_fd);
    if (database->directory_fd >= 0)
        close(database->directory_fd);
}
