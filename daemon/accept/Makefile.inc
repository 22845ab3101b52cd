libdaemon_a_SOURCES += daemon/accept/fields.c daemon/accept/fields.h
