# A stand-in for NVIDIA's driver library. Without libtool, a shared object is built as a program.
check_PROGRAMS += tests/cuda/libcuda.so.1
tests_cuda_libcuda_so_1_SOURCES = tests/cuda/driver.c
tests_cuda_libcuda_so_1_CFLAGS = $(AM_CFLAGS) -fPIC
tests_cuda_libcuda_so_1_LDFLAGS = -shared
tests_cuda_libcuda_so_1_LDADD =
