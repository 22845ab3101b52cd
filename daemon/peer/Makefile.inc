libdaemon_a_SOURCES += daemon/peer/peers.c daemon/peer/peers.h daemon/peer/internal.h
libdaemon_a_SOURCES += daemon/peer/call.c
libdaemon_a_SOURCES += daemon/peer/incoming.c daemon/peer/incoming.h
libdaemon_a_SOURCES += daemon/peer/replay.c daemon/peer/replay.h
libdaemon_a_SOURCES += daemon/peer/signature.c daemon/peer/signature.h
libdaemon_a_SOURCES += daemon/peer/transfers.c daemon/peer/transfers.h
libdaemon_a_SOURCES += daemon/peer/links.c
libdaemon_a_SOURCES += daemon/peer/trust.c daemon/peer/trust.h
