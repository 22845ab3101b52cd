# A stand-in for the name servers. Without libtool, a shared object is built as a program.
check_PROGRAMS += tests/names/libnames.so
tests_names_libnames_so_SOURCES = tests/names/names.c
tests_names_libnames_so_CFLAGS = $(AM_CFLAGS) -fPIC
tests_names_libnames_so_LDFLAGS = -shared
tests_names_libnames_so_LDADD = -ldl
