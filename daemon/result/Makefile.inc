libdaemon_a_SOURCES += daemon/result/checks.c daemon/result/checks.h
libdaemon_a_SOURCES += daemon/result/document.c daemon/result/document.h
libdaemon_a_SOURCES += daemon/result/figures.c daemon/result/figures.h
libdaemon_a_SOURCES += daemon/result/summary.c daemon/result/summary.h
libdaemon_a_SOURCES += daemon/result/warnings.c daemon/result/warnings.h
