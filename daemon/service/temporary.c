#include "service/temporary.h"

#include <errno.h>
#include <event2/buffer.h>
#include <jansson.h>
#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/members_json.h"
#include "base/offload.h"
#include "base/text.h"

#define MAX_ORDERS_BYTES ((size_t)16 << 20)
#define REFUSE(error, ...) text_refuse(error, CONFIG_ERROR_BYTES, __VA_ARGS__)

/* Connecting a UDP socket sends nothing. */
static bool find_address_towards(const char *peer, char out[ADDRESS_HOST_BYTES])
{
    struct addrinfo hints = {.ai_socktype = SOCK_DGRAM, .ai_flags = AI_NUMERICHOST};
    struct addrinfo *found;
    if (!peer || getaddrinfo(peer, "9", &hints, &found) != 0)
        return false;
    struct sockaddr_in6 own = {0};
    struct in6_addr ip;
    int fd = socket(found->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    bool known = fd >= 0 && connect(fd, found->ai_addr, found->ai_addrlen) == 0 &&
                 getsockname(fd, (struct sockaddr *)&own, &(socklen_t){sizeof own}) == 0 &&
                 address_ip_from_socket((struct sockaddr *)&own, &ip) &&
                 address_ip_format(&ip, out);
    if (fd >= 0)
        close(fd);
    freeaddrinfo(found);
    return known;
}

/* Where the launcher reached this host, whose name may be one that only SSH or Slurm knows. */
static void find_own_address(char out[ADDRESS_HOST_BYTES])
{
    const char *ssh = getenv("SSH_CONNECTION");
    if ((!ssh || sscanf(ssh, "%*s %*s %255s", out) != 1) &&
        !find_address_towards(getenv("SLURM_LAUNCH_NODE_IPADDR"), out))
        (void)gethostname(out, ADDRESS_HOST_BYTES - 1);
}

/* False once the client has gone. */
static bool hear_client(struct evbuffer *input)
{
    struct pollfd in = {.fd = STDIN_FILENO, .events = POLLIN};
    int ready;
    do
        ready = poll(&in, 1, TEMPORARY_SILENCE_S * 1000);
    while (ready < 0 && errno == EINTR);
    return ready > 0 && evbuffer_read(input, STDIN_FILENO, -1) > 0;
}

/* The first line that is not empty, which the caller frees; or NULL. */
static char *read_orders(struct evbuffer *input)
{
    for (;;) {
        char *line = evbuffer_readln(input, NULL, EVBUFFER_EOL_CRLF);
        if (line && *line)
            return line;
        if (!line && (evbuffer_get_length(input) > MAX_ORDERS_BYTES || !hear_client(input)))
            return NULL;
        free(line);
    }
}

/* On a thread of its own, so that it also ends a daemon whose other threads are stuck. */
static void *watch_client(void *input)
{
    while (hear_client(input))
        evbuffer_drain(input, evbuffer_get_length(input));
    kill(getpid(), SIGTERM);
    sleep(TEMPORARY_STOP_S);
    _exit(EXIT_FAILURE);
}

/* The token's file is in memory, and is closed once it has been read. */
static const struct config *make_config(const char *name, const char *token, char *error)
{
    char path[32];
    char text[HOSTLIST_NAME_BYTES + 128];
    int fd = memfd_create("token", MFD_CLOEXEC);
    text_format(path, sizeof path, "/proc/self/fd/%d", fd);
    text_format(text, sizeof text, "host_name = %s\n[tls]\nautomatic = true\n", name);
    const struct config *config = NULL;
    if (fd < 0 || fchmod(fd, S_IRUSR | S_IWUSR) != 0 || dprintf(fd, "%s\n", token) < 0)
        REFUSE(error, "cannot keep the token: %s", strerror(errno));
    else
        config =
            config_parse(text, &(struct config_flags){.listen = ":0", .token_file = path}, error);
    if (fd >= 0)
        close(fd);
    return config;
}

static const struct config *follow_orders(struct temporary *temporary, char *error)
{
    struct evbuffer *input = evbuffer_new();
    char *line = input ? read_orders(input) : NULL;
    json_t *orders = line ? json_loads(line, 0, NULL) : NULL;
    const char *token = json_string_value(json_object_get(orders, "token"));
    const struct config *config = NULL;
    pthread_t thread;
    bool watched = false;
    if (!token || !(temporary->members = members_from_json(json_object_get(orders, "hosts"))))
        REFUSE(error, "no orders from rdmabench run came on standard input");
    else if ((watched = offload_spawn(&thread, "client", watch_client, input) == 0))
        config = make_config(temporary->name, token, error);
    else
        REFUSE(error, "cannot start a thread");
    if (input && !watched)
        evbuffer_free(input);
    json_decref(orders);
    free(line);
    return config;
}

const struct config *temporary_open(struct temporary *temporary, const char *name,
                                    char error[CONFIG_ERROR_BYTES])
{
    *temporary = (struct temporary){.name = name ? name : getenv("SLURMD_NODENAME")};
    if (!temporary->name || !address_parse(temporary->name, &(struct address){0})) {
        REFUSE(error, "--temporary needs this host's name");
        return NULL;
    }
    if (!listener_open(&temporary->listener, &(struct config){.listen = ":0"}, error))
        return NULL;
    char address[ADDRESS_HOST_BYTES] = "";
    find_own_address(address);
    dprintf(STDOUT_FILENO, TEMPORARY_MARK "listening %s %d %s\n", temporary->name,
            temporary->listener.port, address);
    return follow_orders(temporary, error);
}

void temporary_announce(const struct temporary *temporary)
{
    dprintf(STDOUT_FILENO, TEMPORARY_MARK "serving %s\n", temporary->name);
}
