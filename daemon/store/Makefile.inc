libdaemon_a_SOURCES += daemon/store/store.c daemon/store/store.h daemon/store/internal.h
libdaemon_a_SOURCES += daemon/store/sql.c daemon/store/sql.h daemon/store/schema.c
libdaemon_a_SOURCES += daemon/store/database.c daemon/store/document.c daemon/store/filter.c
libdaemon_a_SOURCES += daemon/store/jobs.c daemon/store/put.c
libdaemon_a_SOURCES += daemon/store/tests_read.c daemon/store/tests_write.c
libdaemon_a_SOURCES += daemon/store/sweeps.c daemon/store/sweeps.h daemon/store/sweep_query.h
libdaemon_a_SOURCES += daemon/store/links_read.c daemon/store/links_write.c
