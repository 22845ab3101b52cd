# Every file of the dashboard is distributed, compiled in and served.
WEB_FILES = $(sort $(wildcard $(addprefix $(srcdir)/daemon/web/*.,html css js svg)))
EXTRA_DIST += $(WEB_FILES)

nodist_libdaemon_a_SOURCES += daemon/web/embedded_web.c
CLEANFILES += daemon/web/embedded_web.c
daemon/web/embedded_web.c: $(srcdir)/scripts/embed.sh $(WEB_FILES)
	$(call embed,embedded_web)
