# Every schemas/*.json is installed, compiled in and served.
SCHEMAS = $(sort $(wildcard $(srcdir)/schemas/*.json))
schemadir = $(pkgdatadir)/schemas
dist_schema_DATA = $(SCHEMAS)

# $(call embed,TABLE) is the recipe that makes C out of a rule's prerequisites.
embed = $(AM_V_GEN)$(MKDIR_P) $(@D) && \
	$(SHELL) $(srcdir)/scripts/embed.sh $(1) $(filter-out %/embed.sh,$^) >$@.tmp && mv $@.tmp $@

nodist_libdaemon_a_SOURCES += schemas/embedded_schemas.c
CLEANFILES += schemas/embedded_schemas.c
schemas/embedded_schemas.c: $(srcdir)/scripts/embed.sh $(SCHEMAS)
	$(call embed,embedded_schemas)
