nodist_man_MANS = man/rdmabench.1 man/rdmabenchd.conf.5 man/rdmabenchd.8
CLEANFILES += $(nodist_man_MANS)
EXTRA_DIST += man/rdmabench.1.in man/rdmabenchd.conf.5.in man/rdmabenchd.8.in man/flags.awk

man/rdmabench.1: client/rdmabench$(EXEEXT) man/flags.awk
$(nodist_man_MANS): %: $(srcdir)/%.in Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(FILL_IN) $(srcdir)/$@.in | \
		$(AWK) -v client='$(EMULATOR) client/rdmabench$(EXEEXT)' -f $(srcdir)/man/flags.awk >$@.tmp && \
		mv $@.tmp $@
