FUZZ_TARGETS = tests/fuzz/targets.c tests/fuzz/targets.h
FUZZ_TARGETS += tests/fuzz/fuzz_api.c tests/fuzz/fuzz_client.c tests/fuzz/fuzz_files.c
FUZZ_TARGETS += tests/fuzz/fuzz_cgroups.c tests/fuzz/fuzz_counters.c tests/fuzz/fuzz_lldp.c
FUZZ_TARGETS += tests/fuzz/fuzz_fleet.c tests/fuzz/fuzz_health.c tests/fuzz/fuzz_http.c
FUZZ_TARGETS += tests/fuzz/fuzz_peer.c tests/fuzz/fuzz_text.c
FUZZ_TARGETS += tests/fuzz/fuzz_kubernetes.c tests/fuzz/fuzz_topology.c
EXTRA_DIST += $(wildcard $(srcdir)/tests/fuzz/seeds/*.txt)

UNIT_TESTS += tests/fuzz/test_mutations
tests_fuzz_test_mutations_SOURCES = tests/fuzz/test_mutations.c $(FUZZ_TARGETS)
tests_fuzz_test_mutations_LDADD = libclient.a $(LDADD)

# Needs clang, so only run.sh asks for it.
EXTRA_PROGRAMS = tests/fuzz/fuzzer
CLEANFILES += tests/fuzz/fuzzer
tests_fuzz_fuzzer_SOURCES = tests/fuzz/libfuzzer.c $(FUZZ_TARGETS)
tests_fuzz_fuzzer_LDFLAGS = -fsanitize=fuzzer
tests_fuzz_fuzzer_LDADD = libclient.a $(DAEMON_LIBS)
