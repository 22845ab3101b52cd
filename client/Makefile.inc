# The client takes the field tables, base/ and the signatures from libdaemon.a, and no RDMA library.
bin_PROGRAMS += client/rdmabench
client_rdmabench_LDADD = libclient.a libdaemon.a $(JANSSON_LIBS) $(CURL_LIBS)
client_rdmabench_LDADD += $(GNUTLS_LIBS) $(EVENT_LIBS) $(UNISTRING_LIBS) -lm
client_rdmabench_SOURCES = client/main.c client/command.h client/help.c client/help.h
client_rdmabench_SOURCES += client/command_accept.c client/accept.h client/accept_files.c
client_rdmabench_SOURCES += client/accept_follow.c client/accept_report.c
client_rdmabench_SOURCES += client/coordinator.c client/coordinator.h client/sweep_workloads.c
client_rdmabench_SOURCES += client/command_check.c
client_rdmabench_SOURCES += client/command_fleet.c client/fleet.h client/fleet_report.c
client_rdmabench_SOURCES += client/fleet_watch.c
client_rdmabench_SOURCES += client/command_compare.c client/command_host.c client/command_list.c
client_rdmabench_SOURCES += client/compare.h client/compare_sweeps.c client/compare_tests.c
client_rdmabench_SOURCES += client/command_perftest.c client/command_test.c
client_rdmabench_SOURCES += client/command_run.c client/run_daemons.c client/run_daemons.h
client_rdmabench_SOURCES += client/run_launcher.c client/run_launcher.h
client_rdmabench_SOURCES += client/run_process.c client/run_process.h
client_rdmabench_SOURCES += client/command_sweep.c client/sweep.h client/sweep_export.c
client_rdmabench_SOURCES += client/sweep_matrix.c client/sweep_report.c client/command_topology.c
client_rdmabench_SOURCES += client/fabric_drawing.c client/fabric_drawing.h client/names.c
client_rdmabench_SOURCES += client/names.h client/suspect.c client/suspect.h
client_rdmabench_SOURCES += client/topology_files.c client/topology_files.h

noinst_LIBRARIES += libclient.a
libclient_a_SOURCES = client/flags.c client/flags.h
libclient_a_SOURCES += client/follow.c client/follow.h client/http.c client/http.h
libclient_a_SOURCES += client/authorities.c client/authorities.h
libclient_a_SOURCES += client/greeting.c client/greeting.h
libclient_a_SOURCES += client/http_error.c client/http_error.h
libclient_a_SOURCES += client/limits_file.c client/limits_file.h
libclient_a_SOURCES += client/local_config.c client/local_config.h
libclient_a_SOURCES += client/local_time.c client/local_time.h
libclient_a_SOURCES += client/transfer.c client/transfer.h
libclient_a_SOURCES += client/output.c client/output.h client/reply.c client/reply.h
libclient_a_SOURCES += client/report.c client/report.h client/sse.c client/sse.h
libclient_a_SOURCES += client/table.c client/table.h client/token.c client/token.h
libclient_a_SOURCES += client/perftest.h client/perftest_flags.c client/perftest_print.c
libclient_a_SOURCES += client/perftest_request.c client/perftest_header.c
libclient_a_SOURCES += client/perftest_follow.c client/perftest_server.c client/perftest_server.h

# The client under perftest's names, in a directory that a site puts first on PATH. The links are
# relative, so they hold wherever the tree is unpacked.
perftestdir = $(prefix)/libexec/rdmabenchd/perftest
PERFTEST_TOOLS = $(foreach verb,write read send atomic,ib_$(verb)_bw ib_$(verb)_lat)
install-exec-hook:
	$(MKDIR_P) "$(DESTDIR)$(perftestdir)"
	for tool in $(PERFTEST_TOOLS); do \
		ln -sfr "$(DESTDIR)$(bindir)/rdmabench" "$(DESTDIR)$(perftestdir)/$$tool" || exit; \
	done
uninstall-hook:
	rm -f $(patsubst %,"$(DESTDIR)$(perftestdir)/%",$(PERFTEST_TOOLS))

BUILT_SOURCES += client/directories.h
CLEANFILES += client/directories.h
client/directories.h: Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && echo '#define SYSCONFDIR "$(sysconfdir)"' >$@

completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = client/rdmabench.bash
