libdaemon_a_SOURCES += daemon/fleet/membership.c daemon/fleet/membership.h
