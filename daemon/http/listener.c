#include "http/listener.h"

#include <errno.h>
#include <netdb.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/text.h"

static bool has_ipv6(void)
{
    int fd = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return fd >= 0 && close(fd) == 0;
}

bool listener_parse(const char *text, struct address *address)
{
    char full[2 * ADDRESS_HOST_BYTES];
    bool any = *text == '*' || (text[0] == ':' && text[1] != ':');
    const char *wildcard = any && has_ipv6() ? "[::]" : "0.0.0.0";
    text_format(full, sizeof full, "%s%s", any ? wildcard : "", text + (*text == '*'));
    /* The resolver would take a bare port for an address. */
    if (!address_parse(full, address) || !address->host[strspn(address->host, "0123456789")])
        return false;
    if (strcasecmp(address->host, "localhost") == 0)
        text_copy(address->host, sizeof address->host, "127.0.0.1");
    if (address->port == ADDRESS_NO_PORT)
        address->port = CONFIG_DEFAULT_PORT;
    return true;
}

bool listener_is_loopback(const struct config *config)
{
    struct address address;
    struct in6_addr ip;
    return listener_parse(config->listen, &address) && address_ip_from_text(address.host, &ip) &&
           address_ip_is_loopback(&ip);
}

bool listener_check(const struct config *config, char error[CONFIG_ERROR_BYTES])
{
    struct address address;
    int line = config_line(config, "listen");
    if (!listener_parse(config->listen, &address))
        return config_refuse(config, line, error,
                             "cannot listen on \"%s\": write ADDRESS:PORT, such as 0.0.0.0:14791 "
                             "or [::]:14791",
                             config->listen);
    if (config->token_file || config->insecure || listener_is_loopback(config))
        return true;
    return config_refuse(config, line, error,
                         "listening on %s, which is not loopback, needs --token-file (make one "
                         "with --make-token FILE) or an explicit --insecure",
                         config->listen);
}

/* -1 and errno on failure. */
static int bind_socket(const struct addrinfo *where)
{
    int on = 1;
    int off = 0;
    int fd = socket(where->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (where->ai_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
    if (bind(fd, where->ai_addr, where->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0)
        return fd;
    int failure = errno;
    close(fd);
    errno = failure;
    return -1;
}

static void describe(struct listener *listener)
{
    struct sockaddr_in6 bound = {0}; /* both families have the port in one place */
    socklen_t size = sizeof bound;
    struct in6_addr ip = {0};
    char text[INET6_ADDRSTRLEN];
    getsockname(listener->fd, (struct sockaddr *)&bound, &size);
    address_ip_from_socket((struct sockaddr *)&bound, &ip);
    listener->port = ntohs(bound.sin6_port);
    text_format(listener->text, sizeof listener->text,
                IN6_IS_ADDR_V4MAPPED(&ip) ? "%s:%d" : "[%s]:%d", address_ip_format(&ip, text),
                listener->port);
}

bool listener_open(struct listener *listener, const struct config *config,
                   char error[CONFIG_ERROR_BYTES])
{
    struct address address;
    if (!listener_parse(config->listen, &address))
        return listener_check(config, error);
    char port[sizeof "65535"];
    text_format(port, sizeof port, "%d", address.port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *found;
    int status = getaddrinfo(address.host, port, &hints, &found);
    if (status != 0)
        return config_refuse(config, 0, error, "cannot listen on %s: %s", config->listen,
                             gai_strerror(status));
    listener->fd = bind_socket(found);
    if (listener->fd < 0)
        config_refuse(config, 0, error, "cannot listen on %s: %s", config->listen, strerror(errno));
    else
        describe(listener);
    freeaddrinfo(found);
    return listener->fd >= 0;
}

int listener_open_any(int port)
{
    struct sockaddr_in any = {.sin_family = AF_INET, .sin_port = htons((uint16_t)port)};
    return bind_socket(&(struct addrinfo){
        .ai_family = AF_INET, .ai_addr = (struct sockaddr *)&any, .ai_addrlen = sizeof any});
}
