libdaemon_a_SOURCES += daemon/path/choice.c daemon/path/choice.h
libdaemon_a_SOURCES += daemon/path/contradiction.c daemon/path/contradiction.h
libdaemon_a_SOURCES += daemon/path/pairing.c daemon/path/pairing.h
libdaemon_a_SOURCES += daemon/path/path.c daemon/path/path.h
libdaemon_a_SOURCES += daemon/path/peer_routes.c daemon/path/peer_routes.h
libdaemon_a_SOURCES += daemon/path/ranking.c daemon/path/ranking.h
