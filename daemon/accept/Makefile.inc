libdaemon_a_SOURCES += daemon/accept/acceptance.c daemon/accept/internal.h
libdaemon_a_SOURCES += daemon/accept/acceptances.c daemon/accept/acceptances.h
libdaemon_a_SOURCES += daemon/accept/document.c daemon/accept/host_document.c
libdaemon_a_SOURCES += daemon/accept/fields.c daemon/accept/fields.h
libdaemon_a_SOURCES += daemon/accept/stage_figures.c daemon/accept/outcome.c
libdaemon_a_SOURCES += daemon/accept/inventory.c daemon/accept/readings.c
libdaemon_a_SOURCES += daemon/accept/ports.c daemon/accept/spares.c
libdaemon_a_SOURCES += daemon/accept/request.c daemon/accept/request.h
libdaemon_a_SOURCES += daemon/accept/steps.c daemon/accept/judgement.c
libdaemon_a_SOURCES += daemon/accept/step_request.c daemon/accept/timeline.c

libdaemon_a_SOURCES += daemon/accept/report.h daemon/accept/report_internal.h
libdaemon_a_SOURCES += daemon/accept/report_counters.c daemon/accept/report_html.c
libdaemon_a_SOURCES += daemon/accept/report_junit.c daemon/accept/report_maps.c
libdaemon_a_SOURCES += daemon/accept/report_markup.c daemon/accept/report_markup.h
libdaemon_a_SOURCES += daemon/accept/report_ports.c daemon/accept/report_settings.c
libdaemon_a_SOURCES += daemon/accept/report_suspects.c daemon/accept/report_terms.c
libdaemon_a_SOURCES += daemon/accept/report_timeline.c

EXTRA_DIST += daemon/accept/report.css
nodist_libdaemon_a_SOURCES += daemon/accept/embedded_report.c
CLEANFILES += daemon/accept/embedded_report.c
daemon/accept/embedded_report.c: $(srcdir)/scripts/embed.sh $(srcdir)/daemon/accept/report.css
	$(call embed,embedded_report)
