# The simulated NIC (docs/simnic.md). Without libtool, a shared object is built as a program.
check_PROGRAMS += tests/simnic/libsimnic.so
tests_simnic_libsimnic_so_SOURCES = \
	tests/simnic/address.c tests/simnic/calls.def tests/simnic/counters.c tests/simnic/cq.c \
	tests/simnic/device.c tests/simnic/engine.c tests/simnic/events.c tests/simnic/fabric.c \
	tests/simnic/fabric.h tests/simnic/instant.c tests/simnic/link.c tests/simnic/memory.c \
	tests/simnic/nic.h tests/simnic/qp.c tests/simnic/qp_state.c tests/simnic/receive_queue.c \
	tests/simnic/requester.c tests/simnic/responder.c tests/simnic/send_queue.c \
	tests/simnic/cq_ex.c tests/simnic/datagram.c tests/simnic/kernel.c tests/simnic/wire.c \
	tests/simnic/interface.c tests/simnic/switches.c tests/simnic/trace.c tests/simnic/udp.c \
	tests/simnic/queue.c tests/simnic/srd.c tests/simnic/qp_ex.c
tests_simnic_libsimnic_so_LDADD = $(MNL_LIBS) -ldl
tests_simnic_libsimnic_so_CFLAGS = $(AM_CFLAGS) -fPIC -fvisibility=hidden -pthread
tests_simnic_libsimnic_so_LDFLAGS = -shared

check_PROGRAMS += tests/simnic/rules
tests_simnic_rules_SOURCES = tests/simnic/rules.c tests/simnic/pair.c tests/simnic/pair.h
tests_simnic_rules_LDADD = $(IBVERBS_LIBS) $(CMOCKA_LIBS) -ldl

check_PROGRAMS += tests/simnic/ud_peer
tests_simnic_ud_peer_SOURCES = tests/simnic/ud_peer.c
tests_simnic_ud_peer_LDADD = $(IBVERBS_LIBS)

check_PROGRAMS += tests/simnic/liblldpctl.so.4
tests_simnic_liblldpctl_so_4_SOURCES = tests/simnic/lldpctl.c
tests_simnic_liblldpctl_so_4_CFLAGS = $(AM_CFLAGS) -fPIC
tests_simnic_liblldpctl_so_4_LDFLAGS = -shared
tests_simnic_liblldpctl_so_4_LDADD =

check_PROGRAMS += tests/simnic/libefa.so.1
tests_simnic_libefa_so_1_SOURCES = tests/simnic/efa.c
tests_simnic_libefa_so_1_CFLAGS = $(AM_CFLAGS) -fPIC
tests_simnic_libefa_so_1_LDFLAGS = -shared
tests_simnic_libefa_so_1_LDADD =
