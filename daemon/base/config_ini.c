/* The lines of the config file, each in its section. */
#include "base/config_keys.h"
#include "base/text.h"

struct config_reading {
    struct config *config;
    const char *section;
};

static bool take_heading(struct ini *ini, char *name)
{
    struct config_reading *reading = ini->arg;
    reading->section = name;
    return config_keys_open_section(reading->config, name, ini->line, ini->why);
}

static bool take_pair(struct ini *ini, char *key, char *value)
{
    const struct config_reading *reading = ini->arg;
    return config_keys_set(reading->config, reading->section,
                           &(struct config_entry){key, value, ini->line}, ini->why);
}

bool config_ini_apply(struct config *config, const char *text, int *line,
                      char why[CONFIG_WHY_BYTES])
{
    struct config_reading reading = {config, "daemon"};
    struct ini ini = {.heading = take_heading, .pair = take_pair, .arg = &reading};
    bool ok = ini_read(&ini, text);
    *line = ini.line;
    text_copy(why, CONFIG_WHY_BYTES, ini.why);
    return ok;
}
