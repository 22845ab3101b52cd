# A unit test is tests/unit/test_NAME.c plus one line here.
AM_DEFAULT_SOURCE_EXT = .c
LDADD = $(DAEMON_LIBS) $(CMOCKA_LIBS)
TESTS = $(UNIT_TESTS)
check_PROGRAMS += $(UNIT_TESTS)
UNIT_TESTS =
UNIT_TESTS += tests/unit/test_hostlist
UNIT_TESTS += tests/unit/test_store
tests_unit_test_store_CPPFLAGS = $(AM_CPPFLAGS) -DSOURCE_DIR='"$(abs_top_srcdir)"'
EXTRA_DIST += tests/unit/history-v1.sql
