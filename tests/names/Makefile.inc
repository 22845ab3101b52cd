# A stand-in for the name servers. Without libtool, a shared object is built as a program.
check_PROGRAMS += tests/names/libnames.so
tests_names_libnames_so_SOURCES = tests/names/names.c
# It is also loaded into programs that a sanitizer would hang.
tests_names_libnames_so_CFLAGS = $(AM_CFLAGS) -fPIC -fno-sanitize=all
tests_names_libnames_so_LDFLAGS = -shared
tests_names_libnames_so_LDADD = -ldl
