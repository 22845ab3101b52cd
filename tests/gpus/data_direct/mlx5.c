/* A stand-in for a libmlx5 that has Data Direct, on the simulated NIC. STANDIN_DATA_DIRECT is the
 * path in sysfs of every NIC's second function. */
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct ibv_mr *register_dmabuf_fn(struct ibv_pd *pd, uint64_t offset, size_t length,
                                          uint64_t iova, int fd, int access);

bool mlx5dv_is_supported(struct ibv_device *device)
{
    return strncmp(device->name, "mlx5", 4) == 0;
}

int mlx5dv_init_obj(void *object, uint64_t types)
{
    (void)object;
    (void)types;
    return EOPNOTSUPP;
}

struct ibv_qp *mlx5dv_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr,
                                void *mlx5_attr)
{
    (void)mlx5_attr;
    return ibv_create_qp_ex(context, attr);
}

int mlx5dv_get_data_direct_sysfs_path(struct ibv_context *context, char *path, size_t size)
{
    (void)context;
    const char *function = getenv("STANDIN_DATA_DIRECT");
    if (!function)
        return ENODEV;
    snprintf(path, size, "%s", function);
    return 0;
}

static bool is_mapped_over_pcie(int fd)
{
    char link[64];
    char name[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return readlink(link, name, sizeof name - 1) > 0 && strstr(name, "pcie");
}

/* The kernel refuses a range that starts within a page. */
struct ibv_mr *mlx5dv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
                                    uint64_t iova, int fd, int access, int mlx5_access)
{
    if (mlx5_access != 1 || iova % (unsigned)getpagesize() || !is_mapped_over_pcie(fd)) {
        errno = EOPNOTSUPP;
        return NULL;
    }
    register_dmabuf_fn *call = dlsym(RTLD_DEFAULT, "ibv_reg_dmabuf_mr");
    return call(pd, offset, length, iova, fd, access);
}
