/* The page's error counters, before and after, the gravest first. */
#include "accept/report_internal.h"

#define MOST_COUNTERS 100

struct reading {
    const json_t *host, *port, *counter;
    double rise; /* negative if the counter was reset */
    int gravity;
};

struct readings {
    struct reading worst[MOST_COUNTERS];
    size_t count; /* of all, kept or not */
    size_t ports_read, ports_unread, ports_changed;
};

static bool is_worse(const struct reading *one, const struct reading *other)
{
    return one->gravity != other->gravity ? one->gravity > other->gravity : one->rise > other->rise;
}

/* Returns whether the counter changed. */
static bool add_reading(struct readings *readings, struct reading reading)
{
    reading.rise = number_of(reading.counter, "after") - number_of(reading.counter, "before");
    if (reading.rise != 0)
        reading.gravity = 1 + 4 * text_is(reading.port, "verdict", "fail") +
                          2 * text_is(reading.counter, "kind", "flaps") +
                          text_is(reading.counter, "kind", "damage");
    size_t at = readings->count < MOST_COUNTERS ? readings->count : MOST_COUNTERS;
    for (; at > 0 && is_worse(&reading, &readings->worst[at - 1]); at--)
        if (at < MOST_COUNTERS)
            readings->worst[at] = readings->worst[at - 1];
    if (at < MOST_COUNTERS)
        readings->worst[at] = reading;
    readings->count++;
    return reading.rise != 0;
}

static void add_port(struct readings *readings, const json_t *host, const json_t *port)
{
    const json_t *counter;
    bool changed = false;
    FOR_EACH_ITEM (counter, port, "counters")
        changed |=
            add_reading(readings, (struct reading){.host = host, .port = port, .counter = counter});
    readings->ports_changed += changed;
    if (json_is_array(json_object_get(port, "counters")))
        readings->ports_read++;
    else if (!text_is(port, "state", "unused"))
        readings->ports_unread++;
}

static void put_reading(struct markup *out, const struct reading *reading)
{
    const json_t *counter = reading->counter;
    MARKUP(out, "<tr><td>%s %s<td>%s<td>%s<td class=n>%s<td class=n>%s<td class=n>",
           text_of(reading->host, "host"), report_port_name(reading->port).text,
           text_of(counter, "name"), text_of(counter, "kind"),
           report_count(number_of(counter, "before")).text,
           report_count(number_of(counter, "after")).text);
    if (reading->rise > 0)
        MARKUP(out, "<b>+%s</b>\n", report_count(reading->rise).text);
    else
        MARKUP(out, "%s\n", reading->rise < 0 ? "was reset" : "0");
}

void report_put_counters(struct markup *out, const json_t *acceptance)
{
    struct readings readings = {0};
    const json_t *host;
    const json_t *port;
    FOR_EACH_ITEM (host, acceptance, "hosts")
        FOR_EACH_ITEM (port, host, "ports")
            add_port(&readings, host, port);
    MARKUP(out, "<section id=counters><h2>Error counters</h2><p>");
    if (readings.ports_read == 0)
        MARKUP(out, "No port's counters were read both before and after the tests.");
    else
        MARKUP(out,
               "The counters of link flaps, damaged packets and loss were read on %s, before the "
               "first test and after the last. They changed on %s. Those that stayed at 0 are not "
               "listed.",
               report_plural((double)readings.ports_read, "port").text,
               readings.ports_changed ? report_count((double)readings.ports_changed).text : "none");
    if (readings.ports_read && readings.ports_unread)
        MARKUP(out, " <b>Those of %s were not read.</b>",
               report_plural((double)readings.ports_unread, "port").text);
    if (readings.count) {
        MARKUP(out, "<table class=small><thead><tr><th>Port<th>Counter<th>Kind<th class=n>Before"
                    "<th class=n>After<th class=n>Rise<tbody>\n");
        for (size_t i = 0; i < readings.count && i < MOST_COUNTERS; i++)
            put_reading(out, &readings.worst[i]);
        MARKUP(out, "</table>");
    }
    if (readings.count > MOST_COUNTERS)
        MARKUP(
            out,
            "<p class=note>These are the first %zu of %s: failed ports first, then flaps, damage "
            "and loss by their rise. The acceptance's JSON document has them all.",
            (size_t)MOST_COUNTERS, report_count((double)readings.count).text);
    MARKUP(out, "</section>\n");
}
