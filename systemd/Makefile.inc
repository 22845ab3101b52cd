EXTRA_DIST += systemd/rdmabenchd.service.in systemd/sysusers.conf
nodist_systemdunit_DATA = systemd/rdmabenchd.service
CLEANFILES += systemd/rdmabenchd.service
systemd/rdmabenchd.service: systemd/rdmabenchd.service.in Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(FILL_IN) $< >$@.tmp && mv $@.tmp $@

examplesdir = $(docdir)/examples
dist_examples_DATA = systemd/rdmabenchd.conf systemd/gpu.conf systemd/rocm.conf

SYSUSERS_FILE = $(DESTDIR)$(prefix)/lib/sysusers.d/rdmabenchd.conf
CONFIG_FILE = $(DESTDIR)$(sysconfdir)/rdmabenchd/rdmabenchd.conf

# An operator's config is neither overwritten nor removed.
install-settings:
	$(MKDIR_P) "$$(dirname "$(SYSUSERS_FILE)")" "$$(dirname "$(CONFIG_FILE)")"
	$(INSTALL_DATA) $(srcdir)/systemd/sysusers.conf "$(SYSUSERS_FILE)"
	test -e "$(CONFIG_FILE)" || $(INSTALL_DATA) $(srcdir)/systemd/rdmabenchd.conf "$(CONFIG_FILE)"

uninstall-settings:
	rm -f "$(SYSUSERS_FILE)"
	! cmp -s $(srcdir)/systemd/rdmabenchd.conf "$(CONFIG_FILE)" || rm "$(CONFIG_FILE)"

.PHONY: install-settings uninstall-settings
