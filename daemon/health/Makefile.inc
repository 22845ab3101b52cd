libdaemon_a_SOURCES += daemon/health/checkup.c daemon/health/checkup.h
libdaemon_a_SOURCES += daemon/health/checkup_report.c
libdaemon_a_SOURCES += daemon/health/exposition.c daemon/health/exposition.h
libdaemon_a_SOURCES += daemon/health/figure_metrics.c daemon/health/figure_metrics.h
libdaemon_a_SOURCES += daemon/health/partners.c daemon/health/partners.h
libdaemon_a_SOURCES += daemon/health/scoreboard.c daemon/health/scoreboard.h
libdaemon_a_SOURCES += daemon/health/trial.c daemon/health/trial.h
