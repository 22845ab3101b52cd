libdaemon_a_SOURCES += daemon/collective/messages.c daemon/collective/messages.h
libdaemon_a_SOURCES += daemon/collective/rank.h
libdaemon_a_SOURCES += daemon/collective/schedule.c daemon/collective/schedule.h
