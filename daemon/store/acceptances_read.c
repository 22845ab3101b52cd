/* Reading an acceptance, and the list of them. */
#include "store/acceptances.h"
#include "store/query.h"

static json_t *read_document(struct query *query, struct sql *sql)
{
    sqlite3_stmt *row =
        sql_query(sql, "SELECT document FROM acceptances WHERE id = ?", "s", query->id);
    query->absent = !sql_row(sql, row);
    return query->absent ? NULL
                         : query_column_document(query, sql, row, acceptance_interrupt_document);
}

void store_get_acceptance(struct store *store, const char *id, store_read_fn *done, void *arg)
{
    query_submit(store, id,
                 &(struct query){
                     .read = read_document, .reads = READS_ACCEPTANCE, .done = done, .arg = arg});
}

static json_t *read_list(struct query *query, struct sql *sql)
{
    return query_read_page(
        query, sql, "acceptances",
        PAGE_OF("acceptances", "$.labels", "acceptance_hosts WHERE acceptance = position"),
        acceptance_interrupt_document);
}

void store_list_acceptances(struct store *store, const struct store_filter *filter,
                            store_read_fn *done, void *arg)
{
    query_submit(store, NULL,
                 &(struct query){.read = read_list, .done = done, .arg = arg, .filter = *filter});
}
