# Stand-ins for the GPUs' libraries. Without libtool, a shared object is built as a program.
GPU_STANDIN = tests/gpus/gpus.c tests/gpus/gpus.h

check_PROGRAMS += tests/gpus/libcuda.so.1
tests_gpus_libcuda_so_1_SOURCES = tests/gpus/cuda.c $(GPU_STANDIN)
tests_gpus_libcuda_so_1_CFLAGS = $(AM_CFLAGS) -fPIC
tests_gpus_libcuda_so_1_LDFLAGS = -shared
tests_gpus_libcuda_so_1_LDADD =

check_PROGRAMS += tests/gpus/libamdhip64.so.7
tests_gpus_libamdhip64_so_7_SOURCES = tests/gpus/hip.c $(GPU_STANDIN)
tests_gpus_libamdhip64_so_7_CFLAGS = $(AM_CFLAGS) -fPIC
tests_gpus_libamdhip64_so_7_LDFLAGS = -shared
tests_gpus_libamdhip64_so_7_LDADD =

# In a directory of its own, so that the others can be used beside the real provider.
check_PROGRAMS += tests/gpus/data_direct/libmlx5.so.1
tests_gpus_data_direct_libmlx5_so_1_SOURCES = tests/gpus/data_direct/mlx5.c
tests_gpus_data_direct_libmlx5_so_1_CFLAGS = $(AM_CFLAGS) -fPIC
tests_gpus_data_direct_libmlx5_so_1_LDFLAGS = -shared
tests_gpus_data_direct_libmlx5_so_1_LDADD =

check_PROGRAMS += tests/gpus/libwithout_dmabuf.so
tests_gpus_libwithout_dmabuf_so_SOURCES = tests/gpus/without_dmabuf.c
tests_gpus_libwithout_dmabuf_so_CFLAGS = $(AM_CFLAGS) -fPIC
tests_gpus_libwithout_dmabuf_so_LDFLAGS = -shared
tests_gpus_libwithout_dmabuf_so_LDADD =
