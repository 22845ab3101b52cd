# A stand-in for the kernel under the vendors' own providers (docs/vendors.md).
check_PROGRAMS += tests/vendors/libkernel.so
tests_vendors_libkernel_so_SOURCES = \
	tests/vendors/bnxt_re.c tests/vendors/commands.c tests/vendors/context.c tests/vendors/cq.c \
	tests/vendors/efa.c tests/vendors/efa.h tests/vendors/efa_cq.c tests/vendors/efa_engine.c \
	tests/vendors/efa_qp.c tests/vendors/efa_qp.h tests/vendors/efa_srd.c \
	tests/vendors/efa_wire.c tests/vendors/irdma.c tests/vendors/kernel.h \
	tests/vendors/mlx5.c tests/vendors/netlink.c \
	tests/vendors/network.c tests/vendors/ports.c tests/vendors/qp.c \
	tests/vendors/records.c tests/vendors/syscalls.c
tests_vendors_libkernel_so_CFLAGS = $(AM_CFLAGS) -fPIC -fvisibility=hidden
tests_vendors_libkernel_so_LDFLAGS = -shared
tests_vendors_libkernel_so_LDADD = $(JANSSON_LIBS) $(MNL_LIBS)

# An mlx5 NIC that completes requests at once, and the programs that run on it.
check_PROGRAMS += tests/vendors/libinstant_mlx5.so tests/vendors/direct_twins
tests_vendors_libinstant_mlx5_so_SOURCES = tests/vendors/instant_mlx5.c
tests_vendors_libinstant_mlx5_so_CFLAGS = $(AM_CFLAGS) -fPIC -fvisibility=hidden
tests_vendors_libinstant_mlx5_so_LDFLAGS = -shared
tests_vendors_libinstant_mlx5_so_LDADD = -lmlx5 $(IBVERBS_LIBS) -ldl
check_PROGRAMS += tests/bench/bare_writes
tests_bench_bare_writes_LDADD = $(IBVERBS_LIBS)
