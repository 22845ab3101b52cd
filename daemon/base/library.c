#include "base/library.h"

#include <dlfcn.h>
#include <pthread.h>

#include "base/text.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static bool fill_slots(struct library *library, void *handle, const char *file, const char *feature,
                       struct fault *fault)
{
    for (size_t i = 0; i < library->symbol_count; i++) {
        void *function = dlsym(handle, library->symbols[i].name);
        if (!function) {
            dlclose(handle);
            return fault_set(fault, FAULT_UNSUPPORTED, "%s needs a newer %s: this one lacks %s",
                             feature, file, library->symbols[i].name);
        }
        *(void **)library->symbols[i].slot = function;
    }
    library->handle = handle;
    return true;
}

static bool open_any(struct library *library, const char *feature, struct fault *fault)
{
    char errors[sizeof fault->detail] = "";
    for (const char *const *file = library->files; *file; file++) {
        void *handle = dlopen(*file, RTLD_NOW | RTLD_LOCAL);
        if (handle)
            return fill_slots(library, handle, *file, feature, fault);
        /* Any of them may be the one that is installed and broken. */
        text_append(errors, sizeof errors, "%s%s", *errors ? "; " : "", dlerror());
    }
    return fault_set(fault, FAULT_UNSUPPORTED, "%s needs a library that could not be loaded: %s",
                     feature, errors);
}

bool library_load(struct library *library, const char *feature, struct fault *fault)
{
    pthread_mutex_lock(&lock);
    bool loaded = library->handle || open_any(library, feature, fault);
    pthread_mutex_unlock(&lock);
    return loaded;
}

void *library_find(const struct library *library, const char *name)
{
    return dlsym(library->handle, name);
}
