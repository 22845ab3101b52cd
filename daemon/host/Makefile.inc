libdaemon_a_SOURCES += daemon/host/counter_kind.c daemon/host/counter_kind.h
libdaemon_a_SOURCES += daemon/host/port_rates.c daemon/host/port_rates.h
