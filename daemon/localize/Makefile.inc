libdaemon_a_SOURCES += daemon/localize/evidence.c daemon/localize/evidence.h
libdaemon_a_SOURCES += daemon/localize/judge.c daemon/localize/judge.h
libdaemon_a_SOURCES += daemon/localize/link.c daemon/localize/link.h
libdaemon_a_SOURCES += daemon/localize/retest.c daemon/localize/retest.h
libdaemon_a_SOURCES += daemon/localize/roster.c daemon/localize/roster.h
libdaemon_a_SOURCES += daemon/localize/suspects.c daemon/localize/suspects.h
