#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "path/topology_plan_internal.h"

#define MAX_TITLE_ROWS 32
#define SEPARATORS ",;\t|"

/* Between blanks, and best first, since a sheet may have several columns of one meaning. */
static const char *const headings[PLAN_COLUMN_COUNT] = {
    [PLAN_HOST] = " hostname host nodename node servername server fqdn ",
    [PLAN_ADAPTER] =
        " rdmadevice ibdevice device hostdevice netdev hca pci pciaddress adapter nic ",
    [PLAN_HOST_PORT] = " hostport nodeport serverport deviceport hcaport nicport hostinterface ",
    [PLAN_RAIL] = " rail ",
    [PLAN_SWITCH] = " switchname switch leafname leafswitch leaf torswitch tor ",
    [PLAN_SWITCH_PORT] = " switchport leafport torport switchinterface ",
    [PLAN_START] = " startdevice sourcedevice srcdevice fromdevice localdevice devicea adevice "
                   "source from ",
    [PLAN_START_PORT] = " startport sourceport srcport fromport localport porta aport "
                        "terminationa ",
    [PLAN_END] = " enddevice destinationdevice destdevice dstdevice todevice remotedevice deviceb "
                 "bdevice destination to ",
    [PLAN_END_PORT] = " endport destinationport destport dstport toport remoteport portb bport "
                      "terminationb ",
};

/* These belong to the host or switch whose column comes before them. */
static const char *const ports_of_either = " port portnumber interface ";

/* Where `cell` stands in a list, whatever its case and punctuation; NULL when it is not there. */
static const char *find_heading(const char *list, const char *cell)
{
    char word[CSV_CELL_BYTES + 2] = " ";
    size_t length = 1;
    for (; *cell; cell++)
        if (isalnum((unsigned char)*cell) || (unsigned char)*cell > 0x7f)
            word[length++] = (char)tolower((unsigned char)*cell);
    word[length] = ' ';
    return strstr(list, word);
}

static int best_column(const struct csv_row *row, const char *list)
{
    const char *best = NULL;
    int column = -1;
    for (size_t i = 0; i < row->count; i++) {
        const char *found = find_heading(list, row->cells[i]);
        if (found && (!best || found < best)) {
            best = found;
            column = (int)i;
        }
    }
    return column;
}

static void place_port(struct plan_header *header, int column)
{
    int *columns = header->columns;
    int owners[2] = {columns[header->by_ends ? PLAN_START : PLAN_HOST],
                     columns[header->by_ends ? PLAN_END : PLAN_SWITCH]};
    int *ports[2] = {&columns[header->by_ends ? PLAN_START_PORT : PLAN_HOST_PORT],
                     &columns[header->by_ends ? PLAN_END_PORT : PLAN_SWITCH_PORT]};
    bool is_second = owners[1] < column && (owners[0] > column || owners[0] < owners[1]);
    if (*ports[0] >= 0 && *ports[1] >= 0)
        return;
    if (owners[0] > column && owners[1] > column)
        header->flaw = "a column of ports comes first, so it is unclear whose they are; head it "
                       "\"switch port\" or \"host port\"";
    else if (*ports[is_second] < 0)
        *ports[is_second] = column;
    else
        header->flaw = "two columns give the same end's port; head them \"switch port\" and "
                       "\"host port\"";
}

bool plan_header_read(struct plan_header *header, const struct csv_row *row)
{
    int *columns = header->columns;
    for (int i = 0; i < PLAN_COLUMN_COUNT; i++)
        columns[i] = best_column(row, headings[i]);
    header->flaw = NULL;
    header->by_ends = columns[PLAN_HOST] < 0 || columns[PLAN_SWITCH] < 0;
    if (header->by_ends && (columns[PLAN_START] < 0 || columns[PLAN_END] < 0))
        return false;
    for (size_t i = 0; i < row->count; i++)
        if (find_heading(ports_of_either, row->cells[i]))
            place_port(header, (int)i);
    if (!header->flaw && header->by_ends &&
        (columns[PLAN_START_PORT] < 0 || columns[PLAN_END_PORT] < 0))
        header->flaw =
            "the plan needs a column of ports for each end, such as StartPort and EndPort";
    /* Else a host's every port would be expected on that switch. */
    if (!header->flaw && !header->by_ends && columns[PLAN_ADAPTER] < 0 &&
        columns[PLAN_HOST_PORT] < 0 && columns[PLAN_RAIL] < 0)
        header->flaw = "the plan needs a column \"device\" or \"rail\", to tell which of a host's "
                       "ports a row is about";
    return true;
}

bool plan_header_find(struct plan_header *header, struct csv *csv, const char *text)
{
    struct csv_row row;
    for (const char *separator = SEPARATORS; *separator; separator++) {
        *csv = (struct csv){.rest = text, .separator = *separator};
        for (int rows = 0; rows <= MAX_TITLE_ROWS && *csv->rest && csv_next_row(csv, &row); rows++)
            if (plan_header_read(header, &row))
                return true;
    }
    return false;
}
