libdaemon_a_SOURCES += daemon/memory/limit.c daemon/memory/limit.h
libdaemon_a_SOURCES += daemon/memory/reservation.c daemon/memory/reservation.h
