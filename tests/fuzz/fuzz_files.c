/* Token files, fleet-ca.pem and the config file. */
#include <string.h>

#include "base/authority.h"
#include "base/config.h"
#include "base/textfile.h"
#include "host/rails.h"
#include "request/request.h"
#include "targets.h"

bool fuzz_tokens(char *text, size_t size)
{
    (void)size;
    char error[256];
    struct tokens tokens;
    if (!tokens_parse(&tokens, text, error, sizeof error))
        return fuzz_refused(error);
    FUZZ_CHECK(tokens.count >= 1 && tokens.count <= TOKENS_MAX && !tokens_accept(&tokens, ""));
    for (char *line; (line = textfile_next_line(&text));)
        if (*line && *line != '#')
            FUZZ_CHECK(!tokens_unquote(&line) && tokens_accept(&tokens, line));
    return true;
}

/* The seed is the first token's authority. */
bool fuzz_authority(char *text, size_t size)
{
    (void)size;
    char error[256];
    struct tokens own;
    struct tokens other;
    FUZZ_CHECK(tokens_parse(&own, "the-old-token-of-the-fleet", error, sizeof error) &&
               tokens_parse(&other, "another", error, sizeof error));
    bool matches = authority_matches(text, &own);
    FUZZ_CHECK(!matches || !authority_matches(text, &other));
    return matches;
}

static bool check_sections(const struct config *config)
{
    char why[CONFIG_ERROR_BYTES];
    struct problem problem;
    int line = 0;
    if (!request_check_defaults(&config->defaults, &problem, &line))
        return fuzz_refused(problem.detail);
    for (size_t i = 0; i < config->module_count; i++) {
        FUZZ_CHECK(config_find_module(config, config->modules[i].name) == &config->modules[i]);
        if (!request_check_module(&config->modules[i].entries, config, &problem, &line))
            return fuzz_refused(problem.detail);
    }
    return rails_check_config(config, why, sizeof why) || fuzz_refused(why);
}

bool fuzz_config(char *text, size_t size)
{
    (void)size;
    /* These override the input's, so that no file that it names is opened. */
    static char paths[2][FUZZ_PATH_BYTES];
    struct config_flags flags = {
        .path = "fuzz.conf",
        .token_file = fuzz_file_in_memory("full", paths[0]),
        .read_token_file = fuzz_file_in_memory("read", paths[1]),
    };
    char error[CONFIG_ERROR_BYTES];
    const struct config *config = config_parse(text, &flags, error);
    if (!config) {
        FUZZ_CHECK(strstr(error, "fuzz.conf: line ") == error);
        return fuzz_refused(error);
    }
    bool taken = check_sections(config);
    config_unref(config);
    return taken;
}
