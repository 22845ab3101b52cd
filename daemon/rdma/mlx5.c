#include "rdma/mlx5.h"

#include "base/library.h"

static struct mlx5_calls calls;

static const struct library_symbol symbols[] = {
    {"mlx5dv_is_supported", &calls.is_supported},
    {"mlx5dv_init_obj", &calls.init_obj},
    {"mlx5dv_create_qp", &calls.create_qp},
};

/* The provider is this same file, so a host that cannot load it has no mlx5 device. */
static struct library library = LIBRARY(symbols, "libmlx5.so.1");

const struct mlx5_calls *mlx5_calls_for(struct ibv_context *context)
{
    bool loaded = library_load(&library, "mlx5", &(struct fault){0});
    return loaded && calls.is_supported(context->device) ? &calls : NULL;
}
