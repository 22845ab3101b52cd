/* What libmlx5 offers beyond verbs. The library is loaded on first use. The structs are those of
 * <infiniband/mlx5dv.h>, which only their users include. */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

struct mlx5dv_obj;
struct mlx5dv_qp_init_attr;

/* Each is mlx5dv_NAME. */
struct mlx5_calls {
    bool (*is_supported)(struct ibv_device *device);
    int (*init_obj)(struct mlx5dv_obj *object, uint64_t types);
    struct ibv_qp *(*create_qp)(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr,
                                struct mlx5dv_qp_init_attr *mlx5_attr);
};

/* NULL unless the mlx5 provider drives `context`. Any thread; the first call blocks on the disk. */
const struct mlx5_calls *mlx5_calls_for(struct ibv_context *context);
