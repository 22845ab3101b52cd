/* What libmlx5 offers beyond verbs. The library is loaded on first use. The structs are those of
 * <infiniband/mlx5dv.h>, which only their users include. */
#pragma once

#include "rdma/open_port.h"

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

/* As ibv_create_qp_ex, on mlx5. Otherwise the provider has the CPU copy an arrival of up to 64
 * bytes out of its completion (scatter to CQE), and would crash on a GPU's address. */
struct ibv_qp *mlx5_create_qp_without_scatter(struct ibv_context *context,
                                              struct ibv_qp_init_attr_ex *attr);

/* The PCI function by which the NIC reaches a GPU directly (Data Direct), as pci_parse gives it.
 * -1 unless the NIC, the kernel and the library all have that. Blocks. */
int64_t mlx5_data_direct_pci(struct ibv_context *context);

/* As ibv_reg_dmabuf_mr, for a NIC that has such a function. `iova` must start a page. */
struct ibv_mr *mlx5_register_data_direct(struct ibv_pd *pd, uint64_t offset, size_t bytes,
                                         uint64_t iova, int fd, unsigned access);

/* As that, but it loads nothing for another vendor's device. */
static inline bool mlx5_drives(const struct open_port *nic)
{
    return nic->device.vendor_id == VENDOR_MELLANOX && mlx5_calls_for(nic->context);
}
