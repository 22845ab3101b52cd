/* glibc 2.29 gave these functions a new version. The linker's --wrap sends the tarball's calls
 * here, and so to the first version, which EL 8 has too and which gives the same results. */

#ifdef __aarch64__
#define FIRST_VERSION "GLIBC_2.17"
#else
#define FIRST_VERSION "GLIBC_2.2.5"
#endif

#define KEEP_OLD(name, parameters, arguments)                                                      \
    __asm__(".symver old_" #name "," #name "@" FIRST_VERSION);                                     \
    double old_##name parameters;                                                                  \
    double __wrap_##name parameters                                                                \
    {                                                                                              \
        return old_##name arguments;                                                               \
    }

KEEP_OLD(exp, (double x), (x))
KEEP_OLD(exp2, (double x), (x))
KEEP_OLD(log, (double x), (x))
KEEP_OLD(log2, (double x), (x))
KEEP_OLD(pow, (double x, double y), (x, y))
