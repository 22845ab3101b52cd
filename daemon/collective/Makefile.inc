libdaemon_a_SOURCES += daemon/collective/messages.c daemon/collective/messages.h
libdaemon_a_SOURCES += daemon/collective/messenger.c daemon/collective/messenger.h
libdaemon_a_SOURCES += daemon/collective/queues.c daemon/collective/queues.h
libdaemon_a_SOURCES += daemon/collective/rank.c daemon/collective/rank.h
libdaemon_a_SOURCES += daemon/collective/rank_path.c daemon/collective/rank_path.h
libdaemon_a_SOURCES += daemon/collective/rank_port.c daemon/collective/rank_port.h
libdaemon_a_SOURCES += daemon/collective/run.c daemon/collective/run.h
libdaemon_a_SOURCES += daemon/collective/schedule.c daemon/collective/schedule.h
