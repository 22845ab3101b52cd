# One make for the whole tree: each directory adds its files in a Makefile.inc.

AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir)/daemon \
	$(IBVERBS_CFLAGS) $(RDMACM_CFLAGS) $(EVENT_CFLAGS) $(JANSSON_CFLAGS) \
	$(MHD_CFLAGS) $(CURL_CFLAGS) $(GNUTLS_CFLAGS) $(SQLITE_CFLAGS) \
	$(MNL_CFLAGS) $(YAML_CFLAGS) $(SYSTEMD_CFLAGS) $(CMOCKA_CFLAGS)
AM_CFLAGS = $(PROJECT_CFLAGS)

# Everything but main() is in a library that the unit tests and the client link too.
noinst_LIBRARIES = libdaemon.a
libdaemon_a_SOURCES =
nodist_libdaemon_a_SOURCES =
DAEMON_LIBS = libdaemon.a $(RDMACM_LIBS) $(IBVERBS_LIBS) $(NUMA_LIBS) $(EVENT_LIBS) \
	$(JANSSON_LIBS) $(MHD_LIBS) $(CURL_LIBS) $(GNUTLS_LIBS) $(SQLITE_LIBS) $(UNISTRING_LIBS) \
	$(MNL_LIBS) $(YAML_LIBS) $(SYSTEMD_LIBS) -ldl -lm

sbin_PROGRAMS = daemon/rdmabenchd
daemon_rdmabenchd_SOURCES = daemon/main.c
daemon_rdmabenchd_LDADD = $(DAEMON_LIBS)

bin_PROGRAMS =
check_PROGRAMS =
LOG_COMPILER = $(EMULATOR)
BUILT_SOURCES =
CLEANFILES =

# Beside what the fragments name, the tarball takes these. A test holds it to git's list.
EXTRA_DIST = .ci .clang-format .clang-tidy .eslintrc.json .flake8 .gitignore dev mypy.ini pytest.ini
EXTRA_DIST += $(wildcard $(addprefix $(srcdir)/,scripts/*.* tests/*.py tests/*/*.py tests/*/*.sh))
EXTRA_DIST += $(addprefix debian/,changelog control copyright rules source/format)
EXTRA_DIST += debian/rdmabenchd.postinst debian/rdmabenchd.postrm debian/rdmabenchd.triggers
EXTRA_DIST += rpm/rdmabenchd.spec relocatable/start.c relocatable/old_math.c
EXTRA_DIST += Containerfile .dockerignore
EXTRA_DIST += $(wildcard $(addprefix $(srcdir)/contrib/kubernetes/rdmabench/,*.* files/* templates/*))
EXTRA_DIST += $(DOCUMENTS)

# Installed under docdir as they lie here, so that the links between them hold.
DOCUMENTS = $(wildcard $(addprefix $(srcdir)/,README.md CHANGELOG.md docs))

# Puts the installation's directories into a template.
FILL_IN = sed -e 's|@sbindir[@]|$(sbindir)|g' -e 's|@sysconfdir[@]|$(sysconfdir)|g' \
	-e 's|@perftestdir[@]|$(perftestdir)|g' \
	-e 's|@docdir[@]|$(docdir)|g' -e 's|@VERSION[@]|$(VERSION)|g'

install-data-local: install-settings
	cd $(srcdir) && find $(notdir $(DOCUMENTS)) -type f | while read -r file; do \
		if test -x "$$file"; then mode=755; else mode=644; fi; \
		install -D -m $$mode "$$file" "$(DESTDIR)$(docdir)/$$file" || exit; \
	done

uninstall-local: uninstall-settings
	rm -rf $(patsubst %,"$(DESTDIR)$(docdir)/%",$(notdir $(DOCUMENTS)))

include daemon/base/Makefile.inc
include daemon/memory/Makefile.inc
include daemon/rdma/Makefile.inc
include daemon/host/Makefile.inc
include daemon/engine/Makefile.inc
include daemon/store/Makefile.inc
include daemon/peer/Makefile.inc
include daemon/request/Makefile.inc
include daemon/path/Makefile.inc
include daemon/fleet/Makefile.inc
include daemon/result/Makefile.inc
include daemon/ping/Makefile.inc
include daemon/test/Makefile.inc
include daemon/localize/Makefile.inc
include daemon/collective/Makefile.inc
include daemon/sweep/Makefile.inc
include daemon/accept/Makefile.inc
include daemon/monitor/Makefile.inc
include daemon/http/Makefile.inc
include daemon/web/Makefile.inc
include daemon/api/Makefile.inc
include daemon/service/Makefile.inc
include client/Makefile.inc
include schemas/Makefile.inc
include systemd/Makefile.inc
include man/Makefile.inc
include contrib/Makefile.inc
include tests/unit/Makefile.inc
include tests/fuzz/Makefile.inc
include tests/simnic/Makefile.inc
include tests/gpus/Makefile.inc
include tests/names/Makefile.inc
include tests/vendors/Makefile.inc
