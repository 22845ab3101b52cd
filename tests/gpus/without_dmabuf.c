/* Preloaded, it makes libibverbs look older than rdma-core 34: dlsym gives NULL for the call. */
#include <stddef.h>

typedef void any_fn(void);

__attribute__((used)) static any_fn *resolve_to_nothing(void)
{
    return NULL;
}

void ibv_reg_dmabuf_mr(void) __attribute__((ifunc("resolve_to_nothing")));
