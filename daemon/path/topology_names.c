/* Names for InfiniBand switches, whose descriptions are long and need not differ. */
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "path/topology_reader_internal.h"

#define GUID_MARK "-0x"
#define FIRST_CHIP "/U1"

/* A managed switch is MF0;NAME:MODEL/CHIP, and a director's part is MF0;NAME:MODEL/BOARD/CHIP. */
void topology_clean_name(char name[TOPOLOGY_NAME_BYTES], const char *description)
{
    text_copy(name, TOPOLOGY_NAME_BYTES, description);
    if (strncmp(description, "MF", 2) == 0 && isdigit((unsigned char)description[2]) &&
        description[3] == ';') {
        const char *own = description + strlen("MF0;");
        size_t own_length = strcspn(own, ":");
        const char *part = strchrnul(own + own_length, '/');
        size_t part_length = strlen(part);
        const char *chip = strrchr(part, '/');
        if (chip && strcmp(chip, FIRST_CHIP) == 0)
            part_length -= strlen(FIRST_CHIP);
        text_format(name, TOPOLOGY_NAME_BYTES, "%.*s%.*s", (int)own_length, own, (int)part_length,
                    part);
    }
    for (char *c = name; *c; c++)
        if (iscntrl((unsigned char)*c))
            *c = '?';
}

static uint32_t *count_of_name(struct topology_whole *whole, const char *name)
{
    char key[TOPOLOGY_KEY_BYTES];
    text_format(key, sizeof key, "name %s", name);
    return topology_index_add(whole, key, 0);
}

bool topology_make_names_unique(struct topology_reader *reader)
{
    struct topology_whole *whole = reader->whole;
    struct topology_switch *switches = whole->topology.switches;
    for (uint32_t i = 0; i < whole->topology.switch_count; i++) {
        uint32_t *count = count_of_name(whole, switches[i].name);
        if (!count)
            return topology_out_of_memory(reader);
        *count += switches[i].source == TOPOLOGY_IBNETDISCOVER;
    }
    for (uint32_t i = 0; i < whole->topology.switch_count; i++) {
        if (switches[i].source != TOPOLOGY_IBNETDISCOVER)
            continue;
        char name[TOPOLOGY_NAME_BYTES];
        memcpy(name, switches[i].name, sizeof name);
        const uint32_t *count = count_of_name(whole, name);
        if (!count)
            return topology_out_of_memory(reader);
        /* An unmanaged switch gives only its chip and its maker. */
        bool unnamed = !*name || strstr(name, "Mellanox Technologies");
        if (unnamed || *count > 1 || strcasestr(name, GUID_MARK))
            text_format(switches[i].name, sizeof name, "%.44s" GUID_MARK "%016" PRIx64,
                        unnamed ? "switch" : name, whole->details[i].guid);
    }
    return true;
}
