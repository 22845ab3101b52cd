#include "base/config.h"

#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/authority.h"
#include "base/config_keys.h"
#include "base/mailbox.h"
#include "base/text.h"
#include "base/textfile.h"

struct counted {
    struct config config;
    atomic_int references;
};

const struct config *config_ref(const struct config *config)
{
    CONTAINER_OF(config, struct counted, config)->references++;
    return config;
}

static void destroy(struct counted *counted)
{
    if (counted->config.tls.ca_copy[0])
        close(counted->config.tls.ca_fd);
    if (counted->config.topology)
        counted->config.release_topology(counted->config.topology);
    config_keys_free(&counted->config);
    free(counted->config.path);
    free(counted);
}

void config_unref(const struct config *config)
{
    if (config && --CONTAINER_OF(config, struct counted, config)->references == 0)
        destroy(CONTAINER_OF(config, struct counted, config));
}

bool config_has_tls(const struct config *config)
{
    return config->tls.automatic || config->tls.certificate_file;
}

bool config_refuse(const struct config *config, int line, char error[CONFIG_ERROR_BYTES],
                   const char *format, ...)
{
    *error = '\0';
    if (line > 0)
        text_format(error, CONFIG_ERROR_BYTES / 2,
                    "%s: line %d: ", config->path ? config->path : "config", line);
    size_t used = strlen(error);
    va_list args;
    va_start(args, format);
    text_vformat(error + used, CONFIG_ERROR_BYTES - used, format, args);
    va_end(args);
    return false;
}

static bool override(char **member, const char *value, char *error)
{
    if (!value)
        return true;
    free(*member);
    *member = strdup(value);
    return *member || text_refuse(error, CONFIG_ERROR_BYTES, "out of memory");
}

static bool apply_flags(struct config *config, const struct config_flags *flags, char *error)
{
    config->insecure |= flags->insecure;
    return override(&config->listen, flags->listen, error) &&
           override(&config->state_dir, flags->state_dir, error) &&
           override(&config->host_name, flags->host_name, error) &&
           override(&config->token_file, flags->token_file, error) &&
           override(&config->read_token_file, flags->read_token_file, error);
}

static bool settle_host_name(struct config *config, char *error)
{
    char name[HOST_NAME_MAX + 1] = "localhost";
    char clean[sizeof name];
    if (!config->host_name)
        (void)gethostname(name, sizeof name - 1);
    text_copy(clean, sizeof clean, config->host_name ? config->host_name : name);
    if (config->host_name && strcmp(clean, config->host_name) != 0)
        return config_refuse(config, config_line(config, "host_name"), error,
                             "host_name must be UTF-8 text of at most %d bytes", HOST_NAME_MAX);
    return override(&config->host_name, clean, error);
}

static bool read_tokens(const char *path, struct tokens *tokens, char *error)
{
    char why[CONFIG_WHY_BYTES];
    return !path || tokens_read_file(tokens, path, why, sizeof why) ||
           text_refuse(error, CONFIG_ERROR_BYTES, "token file %s: %s", path, why);
}

static bool check_automatic_tls(const struct config *config, char *error)
{
    const struct config_tls *tls = &config->tls;
    int line = config_line(config, "automatic");
    if (!tls->automatic)
        return true;
    if (tls->certificate_file || tls->key_file || tls->ca_file)
        return config_refuse(config, line, error,
                             "[tls] takes either automatic = true or your own certificate, key and "
                             "ca, so remove one of them");
    if (!config->token_file)
        return config_refuse(config, line, error,
                             "automatic TLS needs a token_file, from which the authority is made");
    /* Anybody can fetch a certificate, and test guesses of the token against it offline. */
    return !config->tokens.too_short_for_authority ||
           config_refuse(config, line, error,
                         "automatic TLS needs tokens of at least 32 characters, and %s has a "
                         "shorter one; rdmabenchd --make-token FILE makes a good one",
                         config->token_file);
}

static bool check_together(const struct config *config, char *error)
{
    const struct config_tls *tls = &config->tls;
    int read_line = config_line(config, "read_token_file");
    if (config->read_token_file && !config->token_file)
        return config_refuse(config, read_line, error,
                             "a read-only token needs a token_file too, or it protects nothing");
    if (tokens_overlap(&config->tokens, &config->read_tokens))
        return config_refuse(config, read_line, error,
                             "%s holds a token of %s, which is therefore not read-only",
                             config->read_token_file, config->token_file);
    if (tls->certificate_file && !tls->key_file)
        return config_refuse(config, config_line(config, "certificate"), error,
                             "[tls] needs a key as well as a certificate");
    if (!tls->certificate_file && (tls->key_file || tls->ca_file))
        return config_refuse(config, config_line(config, tls->key_file ? "key" : "ca"), error,
                             "[tls] needs a certificate");
    return true;
}

static bool copy_to_memory(struct config_tls *tls, const char *text)
{
    tls->ca_fd = memfd_create("ca", MFD_CLOEXEC);
    if (tls->ca_fd < 0)
        return false;
    text_format(tls->ca_copy, sizeof tls->ca_copy, "/proc/self/fd/%d", tls->ca_fd);
    return write(tls->ca_fd, text, strlen(text)) == (ssize_t)strlen(text);
}

/* libcurl on GnuTLS takes authorities only as a path, and reads it for each new connection. */
static bool copy_authorities(struct config *config, char *error)
{
    struct config_tls *tls = &config->tls;
    if (!tls->automatic && !tls->ca_file)
        return true;
    char why[CONFIG_WHY_BYTES] = "GnuTLS refused";
    char *pem = tls->automatic ? authority_certificates(&config->tokens)
                               : textfile_read(tls->ca_file, why, sizeof why);
    bool copied = pem && copy_to_memory(tls, pem);
    const char *cause = pem ? strerror(errno) : why;
    free(pem);
    if (tls->automatic)
        return copied || config_refuse(config, config_line(config, "automatic"), error,
                                       "cannot make the fleet's authority: %s", cause);
    return copied || config_refuse(config, config_line(config, "ca"), error, "ca %s: %s",
                                   tls->ca_file, cause);
}

static struct config *parse_keys(const char *text, const char *path, char *error)
{
    struct counted *counted = calloc(1, sizeof *counted);
    if (!counted) {
        text_copy(error, CONFIG_ERROR_BYTES, "out of memory");
        return NULL;
    }
    counted->references = 1;
    struct config *config = &counted->config;
    char why[CONFIG_WHY_BYTES] = "out of memory";
    int line = 0;
    if (override(&config->path, path, error) && config_keys_set_defaults(config, why) &&
        config_ini_apply(config, text, &line, why))
        return config;
    config_refuse(config, line, error, "%s", why);
    destroy(counted);
    return NULL;
}

struct config *config_load_keys(const char *path, char error[CONFIG_ERROR_BYTES])
{
    if (!path)
        return parse_keys("", NULL, error);
    char why[CONFIG_WHY_BYTES];
    char *text = textfile_read(path, why, sizeof why);
    if (!text) {
        text_format(error, CONFIG_ERROR_BYTES, "%s: %s", path, why);
        return NULL;
    }
    struct config *config = parse_keys(text, path, error);
    free(text);
    return config;
}

/* Takes `config`, which may be NULL. */
static struct config *complete(struct config *config, const struct config_flags *flags, char *error)
{
    if (config && apply_flags(config, flags, error) && settle_host_name(config, error) &&
        read_tokens(config->token_file, &config->tokens, error) &&
        read_tokens(config->read_token_file, &config->read_tokens, error) &&
        check_automatic_tls(config, error) && check_together(config, error) &&
        copy_authorities(config, error))
        return config;
    config_unref(config);
    return NULL;
}

const struct config *config_parse(const char *text, const struct config_flags *flags,
                                  char error[CONFIG_ERROR_BYTES])
{
    return complete(parse_keys(text, flags->path, error), flags, error);
}

struct config *config_load(const struct config_flags *flags, char error[CONFIG_ERROR_BYTES])
{
    return complete(config_load_keys(flags->path, error), flags, error);
}
