#include "rdma/mlx5.h"

#include <infiniband/mlx5dv.h>
#include <limits.h>
#include <string.h>

#include "base/library.h"
#include "rdma/pci_address.h"

/* These came together in rdma-core 54, so the build's headers may lack them. */
#define ACCESS_DATA_DIRECT 1
typedef int data_direct_path_fn(struct ibv_context *context, char *path, size_t size);
typedef struct ibv_mr *register_dmabuf_fn(struct ibv_pd *pd, uint64_t offset, size_t length,
                                          uint64_t iova, int fd, int access, int mlx5_access);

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

struct ibv_qp *mlx5_create_qp_without_scatter(struct ibv_context *context,
                                              struct ibv_qp_init_attr_ex *attr)
{
    struct mlx5dv_qp_init_attr own = {.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS,
                                      .create_flags = MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE};
    return calls.create_qp(context, attr, &own);
}

int64_t mlx5_data_direct_pci(struct ibv_context *context)
{
    if (!mlx5_calls_for(context))
        return -1;
    data_direct_path_fn *get_path = library_find(&library, "mlx5dv_get_data_direct_sysfs_path");
    char path[PATH_MAX] = "";
    if (!get_path || get_path(context, path, sizeof path) != 0)
        return -1;
    return pci_parse(basename(path));
}

struct ibv_mr *mlx5_register_data_direct(struct ibv_pd *pd, uint64_t offset, size_t bytes,
                                         uint64_t iova, int fd, unsigned access)
{
    register_dmabuf_fn *call = library_find(&library, "mlx5dv_reg_dmabuf_mr");
    return call(pd, offset, bytes, iova, fd, (int)access, ACCESS_DATA_DIRECT);
}
