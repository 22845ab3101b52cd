libdaemon_a_SOURCES += daemon/store/store.c daemon/store/store.h daemon/store/internal.h
libdaemon_a_SOURCES += daemon/store/sql.c daemon/store/sql.h daemon/store/schema.c
libdaemon_a_SOURCES += daemon/store/database.c daemon/store/document.c daemon/store/filter.c
libdaemon_a_SOURCES += daemon/store/tests_read.c daemon/store/tests_write.c
