#include "http/plain_http.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>

#include "base/text.h"

enum {
    FIRST_BYTES_WAIT_S = 3,
    REQUEST_BYTES = 16384,
};

static const char problem[] =
    "{\"type\":\"about:blank\",\"title\":\"Upgrade Required\",\"status\":426,"
    "\"code\":\"tls_required\",\"detail\":\"This daemon speaks only TLS. Put https:// before its "
    "name, and trust its authority, which is usually /etc/rdmabenchd/fleet-ca.pem.\"}\n";

void plain_http_prepare(int listener)
{
    int seconds = FIRST_BYTES_WAIT_S;
    setsockopt(listener, IPPROTO_TCP, TCP_DEFER_ACCEPT, &seconds, sizeof seconds);
}

bool plain_http_refuse(int fd)
{
    /* A method begins with a capital letter, and no TLS record does. */
    char request[REQUEST_BYTES];
    if (recv(fd, request, 1, MSG_PEEK | MSG_DONTWAIT) != 1 || *request < 'A' || *request > 'Z')
        return false;
    /* Closing with bytes unread would reset the connection, and lose the reply. */
    ssize_t size = recv(fd, request, sizeof request - 1, MSG_DONTWAIT);
    request[size > 0 ? size : 0] = '\0';

    char reply[sizeof problem + 256];
    text_format(reply, sizeof reply,
                "HTTP/1.1 426 Upgrade Required\r\nUpgrade: TLS/1.2, HTTP/1.1\r\n"
                "Connection: Upgrade, close\r\nContent-Type: application/problem+json\r\n"
                "Content-Length: %zu\r\n\r\n%s",
                sizeof problem - 1, problem);
    send(fd, reply, strlen(reply), MSG_DONTWAIT | MSG_NOSIGNAL);
    shutdown(fd, SHUT_WR);
    return strcasestr(request, "\nAuthorization:") != NULL;
}
