/* Server-sent events. */
#include <event2/buffer.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "http/internal.h"

enum {
    BACKLOG_BYTES = 256 * 1024,
    BACKLOG_EVENTS = 256, /* at the writer */
    BLOCK_BYTES = 4096,
    HEARTBEAT_S = 10,
};

static ssize_t read_backlog(void *arg, uint64_t position, char *out, size_t size)
{
    (void)position;
    struct exchange *exchange = arg;
    struct stream *stream = &exchange->stream;
    if (stream->broken)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    int got = evbuffer_remove(stream->backlog, out, size);
    if (got > 0)
        return got;
    if (stream->ended)
        return MHD_CONTENT_READER_END_OF_STREAM;
    exchange_suspend(exchange);
    return 0;
}

static void send_heartbeat(void *arg)
{
    struct exchange *exchange = arg;
    struct stream *stream = &exchange->stream;
    if (!stream->ended && evbuffer_get_length(stream->backlog) == 0)
        evbuffer_add_printf(stream->backlog, ": heartbeat\n\n");
    exchange_resume(exchange);
}

/* NULL when there was no memory for it; the connection is then closed. */
static struct stream *open_stream(struct exchange *exchange)
{
    struct stream *stream = &exchange->stream;
    if (exchange->status != 0)
        return stream->open ? stream : NULL;
    struct MHD_Response *response = NULL;
    if ((stream->backlog = evbuffer_new())) {
        timer_init_periodic(&stream->heartbeat, exchange->base, send_heartbeat, exchange);
        timer_start(&stream->heartbeat,
                    MIN(HEARTBEAT_S, exchange->config->limits.idle_s) * NS_PER_S);
        response = MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, BLOCK_BYTES, read_backlog,
                                                     exchange, NULL);
    }
    stream->open = response != NULL;
    exchange_add_header(exchange, "X-Accel-Buffering", "no");
    exchange_respond(exchange, MHD_HTTP_OK, "text/event-stream", response);
    return stream->open ? stream : NULL;
}

static bool append_signature(struct exchange *exchange, const char *event, const char *data)
{
    const struct request_signature *signature = &exchange->signature;
    if (!signature->authentic)
        return true;
    char mac[SIGNATURE_HEX_BYTES];
    struct signed_event next = {++exchange->stream.signed_events, event, data, strlen(data)};
    signature_write_event(&next, &signature->call, &signature->key, mac);
    return evbuffer_add_printf(exchange->stream.backlog, "signature: %s\n", mac) >= 0;
}

/* Takes `text`. */
static void append_text(struct exchange *exchange, const char *event, char *text)
{
    struct stream *stream = &exchange->stream;
    if (!text || !append_signature(exchange, event, text) ||
        evbuffer_add_printf(stream->backlog, "event: %s\ndata: %s\n\n", event, text) < 0)
        stream->broken = true;
    free(text);
    exchange_resume(exchange);
}

static void append_written(struct exchange *exchange, const char *event, char *text)
{
    append_text(exchange, event, text);
    if (--exchange->stream.being_written == 0 && exchange->stream.ending)
        exchange_stream_end(exchange);
}

static void append_event(struct exchange *exchange, const char *event, json_t *data)
{
    struct stream *stream = &exchange->stream;
    if (!stream->being_written && !writer_is_large(data))
        append_text(exchange, event, json_dumps(data, EXCHANGE_JSON_FLAGS));
    else if (writer_submit(exchange, event, data, append_written))
        stream->being_written++;
    else
        append_text(exchange, event, NULL);
}

void exchange_stream_send(struct exchange *exchange, const char *event, json_t *data,
                          bool essential)
{
    struct stream *stream = open_stream(exchange);
    if (!stream)
        return;
    if (!essential && (evbuffer_get_length(stream->backlog) > BACKLOG_BYTES ||
                       stream->being_written > BACKLOG_EVENTS)) {
        stream->dropped++;
        return;
    }
    if (stream->dropped > 0) {
        json_t *notice = json_pack("{s:I}", "events", stream->dropped);
        append_event(exchange, "dropped", notice);
        json_decref(notice);
        stream->dropped = 0;
    }
    append_event(exchange, event, data);
}

void exchange_stream_end(struct exchange *exchange)
{
    struct stream *stream = open_stream(exchange);
    if (stream && stream->being_written) {
        stream->ending = true;
        exchange_release_hold(exchange);
        return;
    }
    if (stream)
        stream->ended = true;
    exchange_resume(exchange);
    exchange_finish(exchange);
}
