/* The programs of the relocatable tarball: each loads its real self, which is a shared object.
 * Linked directly, the bundled libraries would be in the global scope, and whatever the host loads
 * later (a verbs provider, a name service, a GPU's driver) would call them in place of its own. */
#include <dlfcn.h>
#include <stdio.h>

#ifndef PROGRAM
#define PROGRAM "rdmabench"
#endif

/* As the dynamic loader exits for a missing library. No monitor reads it as a fault of the host. */
#define CANNOT_LOAD 127

typedef int main_fn(int argc, char **argv);

int main(int argc, char **argv)
{
    void *program = dlopen("$ORIGIN/../lib/rdmabenchd/" PROGRAM ".so", RTLD_NOW | RTLD_LOCAL);
    main_fn *run = program ? dlsym(program, "main") : NULL;
    if (run)
        return run(argc, argv);
    fprintf(stderr, PROGRAM ": %s. It runs only inside its unpacked tarball; link to it there.\n",
            dlerror());
    return CANNOT_LOAD;
}
