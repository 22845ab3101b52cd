/* rdmabenchd's command line. */
#include <config.h>
#include <errno.h>
#include <event2/thread.h>
#include <getopt.h>
#include <jansson.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/authority_file.h"
#include "base/log.h"
#include "base/text.h"
#include "memory/limit.h"
#include "rdma/memlock.h"
#include "service/service.h"
#include "service/settings.h"
#include "service/temporary.h"

#define EXIT_USAGE 2

static const char usage[] =
    "Usage: rdmabenchd [OPTION]...\n"
    "Runs RDMA tests between hosts, on request over HTTP.\n"
    "\n"
    "  --listen ADDR:PORT      where to listen (default 127.0.0.1:14791)\n"
    "  --token-file FILE       the tokens of callers and peers; needed beyond loopback\n"
    "  --read-token-file FILE  the tokens of callers that may only read\n"
    "  --insecure              listen beyond loopback without a token\n"
    "  --state-dir DIR         where to keep the history (default: in memory)\n"
    "  --host-name NAME        what results call this host (default: the system's name)\n"
    "  --config FILE           an INI file; these options override it\n"
    "  --check-config          check the config, tokens and certificates, and exit\n"
    "  --make-token FILE       create FILE with a new token, and fleet-ca.pem beside it; exit\n"
    "  --write-authority       bring fleet-ca.pem up to date with the token file, and exit\n"
    "  --temporary[=NAME]      serve one `rdmabench run`, which gives this option itself\n"
    "  --version               print the version, and exit\n"
    "  --help                  print this, and exit\n"
    "\n"
    "SIGHUP reloads the config, the tokens and the certificates. SIGTERM stops the daemon.\n";

struct options {
    struct config_flags flags;
    const char *make_token;
    bool write_authority;
    bool check_config;
    bool temporary;
    const char *temporary_name;
    bool version;
    bool help;
};

static bool parse_options(int argc, char **argv, struct options *options)
{
    static const struct option known[] = {
        {"listen", required_argument, NULL, 'l'},
        {"token-file", required_argument, NULL, 't'},
        {"read-token-file", required_argument, NULL, 'r'},
        {"insecure", no_argument, NULL, 'i'},
        {"state-dir", required_argument, NULL, 's'},
        {"host-name", required_argument, NULL, 'n'},
        {"config", required_argument, NULL, 'c'},
        {"check-config", no_argument, NULL, 'k'},
        {"make-token", required_argument, NULL, 'm'},
        {"write-authority", no_argument, NULL, 'a'},
        {"temporary", optional_argument, NULL, 'T'},
        {"version", no_argument, NULL, 'V'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    for (int option; (option = getopt_long(argc, argv, "hV", known, NULL)) != -1;) {
        switch (option) {
        case 'l':
            options->flags.listen = optarg;
            break;
        case 't':
            options->flags.token_file = optarg;
            break;
        case 'r':
            options->flags.read_token_file = optarg;
            break;
        case 'i':
            options->flags.insecure = true;
            break;
        case 's':
            options->flags.state_dir = optarg;
            break;
        case 'n':
            options->flags.host_name = optarg;
            break;
        case 'c':
            options->flags.path = optarg;
            break;
        case 'k':
            options->check_config = true;
            break;
        case 'm':
            options->make_token = optarg;
            break;
        case 'a':
            options->write_authority = true;
            break;
        case 'T':
            options->temporary = true;
            options->temporary_name = optarg;
            break;
        case 'V':
            options->version = true;
            break;
        case 'h':
            options->help = true;
            break;
        default:
            return false;
        }
    }
    if (optind < argc)
        log_error("unexpected argument \"%s\"", argv[optind]);
    return optind == argc;
}

static int print(const char *text)
{
    return fputs(text, stdout) < 0 || fflush(stdout) != 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int update_authority_file(const char *token_file)
{
    char path[PATH_MAX];
    char why[CONFIG_ERROR_BYTES];
    struct tokens tokens;
    authority_file_path(token_file, path);
    if (!tokens_read_file(&tokens, token_file, why, sizeof why))
        log_error("token file %s: %s", token_file, why);
    else if (authority_file_is_current(path, &tokens) || authority_file_write(path, &tokens))
        return EXIT_SUCCESS;
    else
        log_error("cannot write %s: %s", path, strerror(errno));
    return EXIT_FAILURE;
}

static int make_token(const char *path)
{
    if (!tokens_make_file(path)) {
        log_error("cannot create %s: %s", path, strerror(errno));
        return EXIT_FAILURE;
    }
    /* Another token beside the fleet's is a read-only one, or the next of a rotation. */
    char authority[PATH_MAX];
    char usual[PATH_MAX];
    const char *name = basename(path);
    authority_file_path(path, authority);
    text_format(usual, sizeof usual, "%.*stoken", (int)(name - path), path);
    bool beside_another = access(authority, F_OK) == 0 || access(usual, F_OK) == 0;
    return strcmp(name, "token") != 0 && beside_another ? EXIT_SUCCESS
                                                        : update_authority_file(path);
}

/* The service runs this before every start and reload, whether or not TLS is automatic. */
static int write_authority(const struct config_flags *flags)
{
    if (!flags->path && flags->token_file)
        return update_authority_file(flags->token_file);
    if (!flags->path) {
        log_error("--write-authority needs --config or --token-file");
        return EXIT_USAGE;
    }
    char error[CONFIG_ERROR_BYTES];
    const struct config *config = config_load(flags, error);
    if (!config) {
        log_error("%s", error);
        return EXIT_FAILURE;
    }
    int status = config->tls.automatic ? update_authority_file(config->token_file) : EXIT_SUCCESS;
    config_unref(config);
    return status;
}

static void prepare_process(void)
{
    /* A closed socket and a limit on file size are errors to report, not reasons to die. */
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
#ifdef M_MXFAST
    /* JSON frees thousands of small blocks, and each large allocation would sweep them all up. */
    mallopt(M_MXFAST, 0);
    /* Each port's threads would otherwise keep a heap of their own. */
    mallopt(M_ARENA_MAX, 4);
#endif
    limit_prefer_self_for_oom();
    memlock_use_capability();
    evthread_use_pthreads();
    json_object_seed(0);
}

static int run(const struct options *options)
{
    prepare_process();
    char error[CONFIG_ERROR_BYTES];
    const struct config *config = settings_load(&options->flags, error);
    if (!config) {
        log_error("%s", error);
        return EXIT_FAILURE;
    }
    log_set_level(config->log_level);
    settings_warn(config);
    int status = options->check_config ? print("The config is valid.\n")
                                       : service_run(config, &options->flags);
    config_unref(config);
    return status;
}

static int run_temporary(const char *name)
{
    log_set_level(LOG_LEVEL_ERROR);
    prepare_process();
    char error[CONFIG_ERROR_BYTES];
    struct temporary temporary;
    const struct config *config = temporary_open(&temporary, name, error);
    if (!config)
        log_error("%s", error);
    int status = config ? service_run_temporary(config, &temporary) : EXIT_FAILURE;
    config_unref(config);
    members_unref(temporary.members);
    return status;
}

int main(int argc, char **argv)
{
    struct options options = {0};
    if (!parse_options(argc, argv, &options)) {
        (void)fputs("Try rdmabenchd --help.\n", stderr);
        return EXIT_USAGE;
    }
    if (options.help)
        return print(usage);
    if (options.version)
        return print(PACKAGE_STRING "\n");
    if (options.temporary)
        return run_temporary(options.temporary_name);
    if (options.write_authority && !options.make_token)
        return write_authority(&options.flags);
    return options.make_token ? make_token(options.make_token) : run(&options);
}
