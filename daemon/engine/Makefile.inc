libdaemon_a_SOURCES += daemon/engine/verb.c daemon/engine/verb.h
