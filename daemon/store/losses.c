/* history.lost counts the results that would be lost if the daemon ended now. It is created at the
 * start and overwritten in place, because it is needed just when the disk is full. */
#include <endian.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "store/internal.h"

#define FILE_NAME "history.lost"
#define MAGIC UINT64_C(0x3154534f4c4d4452) /* "RDMLOST1" */
#define MOST (UINT64_C(1) << 47)           /* of a count, and of a time in ms */

/* The magic, then the tally's members. Little-endian. */
#define WORDS 6

static void write_note(struct database *database, const struct store_tally *losses)
{
    uint64_t note[WORDS] = {MAGIC,
                            (uint64_t)losses->tests,
                            (uint64_t)losses->sweeps,
                            (uint64_t)losses->links,
                            (uint64_t)losses->first_ms,
                            (uint64_t)losses->last_ms};
    for (size_t i = 0; i < WORDS; i++)
        note[i] = htole64(note[i]);
    if (pwrite(database->losses_fd, note, sizeof note, 0) == sizeof note)
        database->losses = *losses;
}

void losses_open(struct database *database)
{
    if (database->directory_fd < 0)
        return;
    database->losses_fd =
        openat(database->directory_fd, FILE_NAME, O_RDWR | O_CREAT | O_CLOEXEC, 0644);
    uint64_t note[WORDS] = {0};
    bool valid = pread(database->losses_fd, note, sizeof note, 0) == sizeof note;
    for (size_t i = 0; i < WORDS; i++) {
        note[i] = le64toh(note[i]);
        valid = valid && (i == 0 ? note[i] == MAGIC : note[i] < MOST);
    }
    if (valid)
        database->losses =
            (struct store_tally){(int64_t)note[1], (int64_t)note[2], (int64_t)note[3],
                                 (int64_t)note[4], (int64_t)note[5]};
    else
        write_note(database, &database->losses);
}

void losses_write(struct database *database, const struct store_tally *losses)
{
    if (database->losses_fd >= 0 && memcmp(losses, &database->losses, sizeof *losses) != 0)
        write_note(database, losses);
}
