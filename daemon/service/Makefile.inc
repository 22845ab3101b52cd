libdaemon_a_SOURCES += daemon/service/notify.c daemon/service/notify.h
libdaemon_a_SOURCES += daemon/service/service.c daemon/service/service.h
libdaemon_a_SOURCES += daemon/service/settings.c daemon/service/settings.h
libdaemon_a_SOURCES += daemon/service/temporary.c daemon/service/temporary.h
libdaemon_a_SOURCES += daemon/service/watch.c daemon/service/watch.h
