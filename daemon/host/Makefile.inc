libdaemon_a_SOURCES += daemon/host/counter_kind.c daemon/host/counter_kind.h
libdaemon_a_SOURCES += daemon/host/port_rates.c daemon/host/port_rates.h
libdaemon_a_SOURCES += daemon/host/foreign_traffic.c daemon/host/foreign_traffic.h
libdaemon_a_SOURCES += daemon/host/port_usage.c daemon/host/port_usage.h
libdaemon_a_SOURCES += daemon/host/resends.c daemon/host/resends.h
libdaemon_a_SOURCES += daemon/host/offer.c daemon/host/offer.h
libdaemon_a_SOURCES += daemon/host/member.c daemon/host/member.h
libdaemon_a_SOURCES += daemon/host/findings.c daemon/host/findings.h
