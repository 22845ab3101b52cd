/* A store in a directory of its own, and calls that wait for its answers. What they return is lent
 * until the next answer. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <event2/event.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "store/internal.h"

#define HOUR_MS INT64_C(3600000)

extern struct store_rig {
    struct event_base *base;
    struct store *store;
    struct config config;
    char directory[64];
    char path[96];
    char error[512];
    bool answered;
    json_t *answer;
    struct problem problem;
    sem_t disk;
} the;

struct sample {
    const char *id;
    const char *state;
    const char *verdict;
    const char *peer;
    const char *role;
    const char *rack;
    int64_t age_ms;
    int padding;
};

int set_up(void **state);
void limit_files_to(rlim_t bytes);
void close_store(void);
int tear_down(void **state);
bool try_open(const char *directory);
void open_store(void);
void on_read(json_t *json, const struct problem *problem, void *arg);
void on_written(void *arg);
json_t *await(void);
json_t *get(const char *id);
json_t *get_sweep(const char *id);
const char *text_at(const json_t *object, const char *key);
json_t *document_of(struct sample sample);
void put_sample(struct sample sample);
void put_many(int count, int padding);
/* The ids on the page that the names and values ask for. */
const char *list_with(const char *const *parameters);
/* Until pruning and retries have nothing left to do. */
void settle(void);
void run_sql(const char *text);
void assert_interrupted(const char *id, const char *side);

/* Its detail, or empty. */
const char *finding(const char *code);

/* All pairs on one rail. Links towards the first `bad_hosts` fail. */
void put_sweep(const char *id, uint32_t hosts, uint32_t bad_hosts);
void begin_sweep(const char *id, uint32_t hosts, uint32_t bad_hosts);
double figure_between(uint32_t from, uint32_t to);

/* `padding` is in bytes. The getter gives NULL for one that is not there. */
void put_acceptance(const char *id, const char *state, size_t padding);
json_t *get_acceptance(const char *id);

/* Over all pages. An empty `verdict` matches any. */
size_t count_links(const char *id, const char *verdict);

#define put(...) put_sample((struct sample){.id = __VA_ARGS__})
#define list(...) list_with((const char *const[]){__VA_ARGS__, NULL})
#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
