/* The kinds of memory that a test can use, and the ways in which a NIC can be given a GPU's. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum memory_kind {
    MEMORY_HOST,
    MEMORY_HUGEPAGES,
    MEMORY_CUDA,
    MEMORY_ROCM,
    MEMORY_KIND_COUNT,
};

enum gpu_registration {
    GPU_REGISTRATION_AUTO,
    GPU_REGISTRATION_DMABUF,
    GPU_REGISTRATION_PEERMEM,     /* ibv_reg_mr, with the GPU's kernel module finding the pages */
    GPU_REGISTRATION_DATA_DIRECT, /* a dma-buf, reached by mlx5's second PCI function */
    GPU_REGISTRATION_COUNT,
};

extern const char *const gpu_registration_names[GPU_REGISTRATION_COUNT];

struct memory_traits {
    const char *name;
    bool huge_pages;
    bool gpu; /* so the CPU cannot read it */
    /* A GPU's, in the order to try them, ending with AUTO. */
    enum gpu_registration registrations[GPU_REGISTRATION_COUNT];
};

extern const struct memory_traits memory_kinds[MEMORY_KIND_COUNT];

/* At most one is given, and the other is -1. With neither, it is the GPU nearest the NIC. */
struct gpu_choice {
    int ordinal;
    int64_t pci; /* as pci_parse gives it */
};

struct memory_spec {
    enum memory_kind kind;
    /* These two mean nothing unless the kind is a GPU's. */
    struct gpu_choice gpu;
    enum gpu_registration registration;
};

/* Whether any host could. Memory that is no GPU's ignores the registration. */
bool memory_can_register(enum memory_kind kind, enum gpu_registration registration);

static inline bool memory_is_gpu(enum memory_kind kind)
{
    return memory_kinds[kind].gpu;
}

/* Takes all but the registration, which a request gives apart. */
static inline void memory_spec_take_place(struct memory_spec *spec, struct memory_spec from)
{
    spec->kind = from.kind;
    spec->gpu = from.gpu;
}

static inline bool gpu_is_chosen(struct gpu_choice choice)
{
    return choice.ordinal >= 0 || choice.pci >= 0;
}
