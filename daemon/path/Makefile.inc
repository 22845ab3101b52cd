libdaemon_a_SOURCES += daemon/path/choice.c daemon/path/choice.h
libdaemon_a_SOURCES += daemon/path/pairing.c daemon/path/pairing.h
libdaemon_a_SOURCES += daemon/path/path.c daemon/path/path.h
