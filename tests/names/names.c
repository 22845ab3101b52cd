/* Preloaded, it answers for names under .test, and lets no name reach a real server:
 *   stuck*.test  is never answered, and says so on standard error
 *   two.test     is 127.0.0.2, then 127.0.0.1
 *   good*.test   is 127.0.0.1
 *   fleet.test   has the addresses in the file $NAMES_FLEET; after the word "silent" there, a
 *                family without any is not answered */
#include <dlfcn.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int answer_from_file(__typeof__(getaddrinfo) *real, const struct addrinfo *numeric,
                            struct addrinfo **found)
{
    const char *path = getenv("NAMES_FLEET");
    FILE *file = path ? fopen(path, "re") : NULL;
    if (!file)
        return EAI_NONAME;
    int error = EAI_NONAME;
    struct addrinfo **last = found;
    for (char word[64]; fscanf(file, "%63s", word) == 1;)
        if (strcmp(word, "silent") == 0)
            error = EAI_AGAIN;
        else if (real(word, NULL, numeric, last) == 0)
            last = &(*last)->ai_next;
    (void)fclose(file);
    return last == found ? error : 0;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                struct addrinfo **found)
{
    __typeof__(getaddrinfo) *real = dlsym(RTLD_NEXT, "getaddrinfo");
    struct addrinfo numeric = hints ? *hints : (struct addrinfo){0};
    numeric.ai_flags |= AI_NUMERICHOST;
    if (!name || !strstr(name, ".test"))
        return real(name, service, &numeric, found);
    if (strstr(name, "stuck") == name) {
        dprintf(STDERR_FILENO, "stuck on %s\n", name);
        for (;;)
            pause();
    }
    if (strcmp(name, "fleet.test") == 0)
        return answer_from_file(real, &numeric, found);
    if (strcmp(name, "two.test") == 0) {
        int error = real("127.0.0.2", service, &numeric, found);
        return error ? error : real("127.0.0.1", service, &numeric, &(*found)->ai_next);
    }
    return strstr(name, "good") == name ? real("127.0.0.1", service, &numeric, found) : EAI_NONAME;
}
