libdaemon_a_SOURCES += daemon/path/contradiction.c daemon/path/contradiction.h
libdaemon_a_SOURCES += daemon/path/filter.c daemon/path/filter.h
libdaemon_a_SOURCES += daemon/path/path.c daemon/path/path.h
libdaemon_a_SOURCES += daemon/path/peer_routes.c daemon/path/peer_routes.h
libdaemon_a_SOURCES += daemon/path/ranking.c daemon/path/ranking.h
libdaemon_a_SOURCES += daemon/path/score.c daemon/path/score.h
