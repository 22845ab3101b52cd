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
UNIT_TESTS += tests/unit/test_blame tests/unit/test_survey tests/unit/test_roster
FLEET_MODEL = tests/unit/fleet_model.c tests/unit/fleet_model.h
tests_unit_test_blame_SOURCES = tests/unit/test_blame.c $(FLEET_MODEL)
tests_unit_test_survey_SOURCES = tests/unit/test_survey.c $(FLEET_MODEL)
UNIT_TESTS += tests/unit/test_counters tests/unit/test_placement tests/unit/test_memory
UNIT_TESTS += tests/unit/test_rails tests/unit/test_path
MADE_UP_HOST = tests/unit/made_up_host.c tests/unit/made_up_host.h
tests_unit_test_rails_SOURCES = tests/unit/test_rails.c $(MADE_UP_HOST)
tests_unit_test_path_SOURCES = tests/unit/test_path.c $(MADE_UP_HOST)
UNIT_TESTS += tests/unit/test_config
UNIT_TESTS += tests/unit/test_peers
UNIT_TESTS += tests/unit/test_stream
UNIT_TESTS += tests/unit/test_units
UNIT_TESTS += tests/unit/test_request
tests_unit_test_request_CPPFLAGS = $(AM_CPPFLAGS) -DSOURCE_DIR='"$(abs_top_srcdir)"'
UNIT_TESTS += tests/unit/test_sse
tests_unit_test_sse_LDADD = libclient.a $(LDADD)
