#include "run_process.h"

#include <errno.h>
#include <event2/buffer.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "base/textfile.h"

#define MAX_LINE_BYTES 65536
#define STATUS_NOT_RUN 127

static void become_launcher(const int *fds, pid_t parent, char *const *argv,
                            char *const *environment)
{
    setsid();
    (void)signal(SIGTERM, SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    for (int i = 0; i < RUN_PROCESS_FDS; i++)
        dup2(fds[i], i);
    if (getppid() == parent)
        execvpe(argv[0], argv, environment);
    dprintf(STDERR_FILENO, "cannot run %s: %s\n", argv[0], strerror(errno));
    _exit(STATUS_NOT_RUN);
}

/* The input is a socket, to which a write can be kept from raising SIGPIPE. */
static bool open_stream(struct run_process *process, int stream, int *theirs)
{
    int ends[2];
    if ((stream == STDIN_FILENO ? socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)
                                : pipe2(ends, O_CLOEXEC)) != 0)
        return false;
    process->fds[stream] = ends[0];
    *theirs = ends[1];
    return fcntl(ends[0], F_SETFL, O_NONBLOCK) == 0 && (process->buffers[stream] = evbuffer_new());
}

static void close_stream(struct run_process *process, int stream)
{
    if (process->fds[stream] >= 0)
        close(process->fds[stream]);
    process->fds[stream] = -1;
}

void run_process_start(struct run_process *process, char *const *argv, char *const *environment)
{
    *process = (struct run_process){.fds = {-1, -1, -1}};
    int theirs[RUN_PROCESS_FDS] = {-1, -1, -1};
    bool opened = true;
    for (int i = 0; opened && i < RUN_PROCESS_FDS; i++)
        opened = open_stream(process, i, &theirs[i]);
    pid_t parent = getpid();
    pid_t pid = opened ? fork() : -1;
    if (pid == 0)
        become_launcher(theirs, parent, argv, environment);
    process->ended = pid < 0;
    if (process->ended)
        text_format(process->ending, sizeof process->ending, "cannot start a launcher: %s",
                    strerror(errno));
    else
        process->pid = pid;
    for (int i = 0; i < RUN_PROCESS_FDS; i++) {
        if (theirs[i] >= 0)
            close(theirs[i]);
        if (process->ended)
            close_stream(process, i);
    }
}

void run_process_send(struct run_process *process, const char *text)
{
    if (run_process_is_running(process))
        evbuffer_add_reference(process->buffers[STDIN_FILENO], text, strlen(text), NULL, NULL);
}

void run_process_close_input(struct run_process *process)
{
    if (process->pid)
        close_stream(process, STDIN_FILENO);
}

size_t run_process_wants(const struct run_process *process, struct pollfd *fds)
{
    size_t count = 0;
    for (int i = 0; run_process_is_running(process) && i < RUN_PROCESS_FDS; i++)
        if (process->fds[i] >= 0 &&
            (i != STDIN_FILENO || evbuffer_get_length(process->buffers[i]) > 0))
            fds[count++] =
                (struct pollfd){process->fds[i], i == STDIN_FILENO ? POLLOUT : POLLIN, 0};
    return count;
}

static void send_input(struct run_process *process)
{
    struct evbuffer *input = process->buffers[STDIN_FILENO];
    struct evbuffer_iovec piece;
    while (process->fds[STDIN_FILENO] >= 0 && evbuffer_get_length(input) > 0 &&
           evbuffer_peek(input, -1, NULL, &piece, 1) > 0) {
        ssize_t sent =
            send(process->fds[STDIN_FILENO], piece.iov_base, piece.iov_len, MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN)
            close_stream(process, STDIN_FILENO);
        if (sent < 0)
            return;
        evbuffer_drain(input, (size_t)sent);
    }
}

/* An endless line is cut, and a last one is ended. */
static void receive(struct run_process *process, int stream)
{
    struct evbuffer *buffer = process->buffers[stream];
    while (process->fds[stream] >= 0) {
        int got = evbuffer_read(buffer, process->fds[stream], -1);
        if (got < 0 && errno == EAGAIN)
            return;
        if (got <= 0)
            close_stream(process, stream);
        if (got <= 0 || evbuffer_get_length(buffer) > MAX_LINE_BYTES) {
            evbuffer_add(buffer, "\n", 1);
            return;
        }
    }
}

static void keep_last_lines(struct run_process *process)
{
    size_t last = ARRAY_LENGTH(process->last_lines) - 1;
    for (char *line;
         (line = evbuffer_readln(process->buffers[STDERR_FILENO], NULL, EVBUFFER_EOL_ANY));
         free(line)) {
        const char *text = textfile_trim(line);
        if (!*text)
            continue;
        memmove(process->last_lines, process->last_lines + 1, last * sizeof *process->last_lines);
        text_copy(process->last_lines[last], sizeof *process->last_lines, text);
    }
}

/* It stays a zombie, so that no other process takes its id while that may be signalled. */
static void notice_end(struct run_process *process)
{
    siginfo_t info = {0};
    process->ended =
        waitid(P_PID, (id_t)process->pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid;
    if (process->ended)
        text_format(process->ending, sizeof process->ending, "the launcher ended %s %d",
                    info.si_code == CLD_EXITED ? "with status" : "by signal", info.si_status);
}

void run_process_exchange(struct run_process *process)
{
    if (!run_process_is_running(process))
        return;
    notice_end(process);
    send_input(process);
    receive(process, STDOUT_FILENO);
    receive(process, STDERR_FILENO);
    keep_last_lines(process);
}

char *run_process_next_line(struct run_process *process)
{
    return process->pid ? evbuffer_readln(process->buffers[STDOUT_FILENO], NULL, EVBUFFER_EOL_ANY)
                        : NULL;
}

void run_process_words(const struct run_process *process, char out[RUN_PROCESS_WORDS_BYTES])
{
    *out = '\0';
    for (size_t i = 0; i < ARRAY_LENGTH(process->last_lines); i++)
        text_append(out, RUN_PROCESS_WORDS_BYTES, "%s%s", *out ? "; " : "", process->last_lines[i]);
    if (!*out)
        text_copy(out, RUN_PROCESS_WORDS_BYTES, process->ending);
}

/* A new process may not have made its group yet. */
void run_process_signal(const struct run_process *process, int number)
{
    if (process->pid && kill(-process->pid, number) != 0)
        kill(process->pid, number);
}

void run_process_free(struct run_process *process)
{
    if (run_process_is_running(process))
        run_process_signal(process, SIGKILL);
    for (int i = 0; i < RUN_PROCESS_FDS; i++) {
        if (process->pid)
            close_stream(process, i);
        if (process->buffers[i])
            evbuffer_free(process->buffers[i]);
    }
    if (process->pid)
        waitpid(process->pid, NULL, WNOHANG);
    *process = (struct run_process){0};
}
