/* A launcher's process: ssh, srun or the user's. It has a session of its own, so Ctrl-C reaches
 * only the client, and it is terminated when the thread that started it ends. Nothing here blocks.
 */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <sys/types.h>

#define RUN_PROCESS_FDS 3
#define RUN_PROCESS_WORDS_BYTES 512

/* Starts zeroed. */
struct run_process {
    pid_t pid;                /* 0 unless it was started */
    int fds[RUN_PROCESS_FDS]; /* our ends of its standard streams; -1 once closed */
    struct evbuffer *buffers[RUN_PROCESS_FDS];
    bool ended;
    char ending[64];         /* how, as a clause */
    char last_lines[3][256]; /* of its standard error, oldest first */
};

/* A failure to start ends it, with the reason in its words. */
void run_process_start(struct run_process *process, char *const *argv, char *const *environment);

static inline bool run_process_is_running(const struct run_process *process)
{
    return process->pid > 0 && !process->ended;
}

/* Queues `text` for its standard input. It is lent until run_process_free. */
void run_process_send(struct run_process *process, const char *text);
void run_process_close_input(struct run_process *process);

/* Fills in what to wait for, and returns how many of the RUN_PROCESS_FDS entries that took. */
size_t run_process_wants(const struct run_process *process, struct pollfd *fds);

/* Sends and receives what it can, and notices its end. */
void run_process_exchange(struct run_process *process);

/* The next line of its standard output, which the caller frees; or NULL. */
char *run_process_next_line(struct run_process *process);

/* Its last lines on standard error, or else how it ended. May be empty. */
void run_process_words(const struct run_process *process, char out[RUN_PROCESS_WORDS_BYTES]);

/* To it and its children. */
void run_process_signal(const struct run_process *process, int number);

/* Kills it if it still runs, and leaves it zeroed. */
void run_process_free(struct run_process *process);
