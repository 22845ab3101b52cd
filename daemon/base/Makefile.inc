libdaemon_a_SOURCES += daemon/base/log.c daemon/base/log.h
libdaemon_a_SOURCES += daemon/base/clock.c daemon/base/clock.h
libdaemon_a_SOURCES += daemon/base/text.c daemon/base/text.h
libdaemon_a_SOURCES += daemon/base/fault.c daemon/base/fault.h
libdaemon_a_SOURCES += daemon/base/mailbox.c daemon/base/mailbox.h
libdaemon_a_SOURCES += daemon/base/offload.c daemon/base/offload.h
libdaemon_a_SOURCES += daemon/base/problem.c daemon/base/problem.h
libdaemon_a_SOURCES += daemon/base/nearest.c daemon/base/nearest.h
