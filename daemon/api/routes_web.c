/* The dashboard: / and /web/NAME. Its files hold no data, so they need no token. */
#include "api/api.h"
#include "base/embedded.h"
#include "base/text.h"

/* Nothing from elsewhere, nothing inline, no framing, and no way to turn text into markup. */
#define POLICY                                                                                     \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "                    \
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "            \
    "require-trusted-types-for 'script'; trusted-types 'none'"

extern const struct embedded_file embedded_web[];

static const char *media_type(const char *name)
{
    static const char *const types[][2] = {
        {".html", "text/html; charset=utf-8"},
        {".css", "text/css; charset=utf-8"},
        {".js", "text/javascript; charset=utf-8"},
        {".svg", "image/svg+xml"},
    };
    const char *suffix = strrchr(name, '.');
    for (size_t i = 0; suffix && i < ARRAY_LENGTH(types); i++)
        if (strcmp(suffix, types[i][0]) == 0)
            return types[i][1];
    return "application/octet-stream";
}

static void serve(struct exchange *exchange, const char *name)
{
    const struct embedded_file *file = embedded_find(embedded_web, name);
    if (!file) {
        exchange_refuse_with(exchange, 404, "not_found", "The dashboard has no file %s.", name);
        return;
    }
    exchange_add_header(exchange, "Content-Security-Policy", POLICY);
    exchange_add_header(exchange, "Referrer-Policy", "no-referrer");
    exchange_reply_static(exchange, media_type(name), file->bytes, file->size);
}

static void handle_page(struct exchange *exchange, void *arg)
{
    (void)arg;
    serve(exchange, "index.html");
}

static void handle_file(struct exchange *exchange, void *arg)
{
    (void)arg;
    serve(exchange, exchange_segment(exchange));
}

const struct route api_web_routes[] = {
    /* Mail and chat programs add parameters to the links that people share. */
    {"GET", "/", ACCESS_NONE, handle_page, "*"},
    {"GET", "/web/*", ACCESS_NONE, handle_file, NULL},
    {0},
};
