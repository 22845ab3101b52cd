# Every schemas/*.json is distributed, compiled in and served.
SCHEMAS = $(sort $(wildcard $(srcdir)/schemas/*.json))
EXTRA_DIST += $(SCHEMAS) scripts/embed.sh

# $(call embed,TABLE) is the recipe that makes C out of a rule's prerequisites.
embed = $(AM_V_GEN)$(MKDIR_P) $(@D) && \
	$(SHELL) $(srcdir)/scripts/embed.sh $(1) $(filter-out %/embed.sh,$^) >$@.tmp && mv $@.tmp $@

nodist_libdaemon_a_SOURCES += schemas/embedded_schemas.c
CLEANFILES += schemas/embedded_schemas.c
schemas/embedded_schemas.c: $(srcdir)/scripts/embed.sh $(SCHEMAS)
	$(call embed,embedded_schemas)
