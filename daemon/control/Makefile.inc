libdaemon_a_SOURCES += daemon/control/field.c daemon/control/field.h daemon/control/field_types.c
libdaemon_a_SOURCES += daemon/control/request.c daemon/control/request.h
libdaemon_a_SOURCES += daemon/control/request_check.c daemon/control/request_defaults.c
libdaemon_a_SOURCES += daemon/control/request_fields.c daemon/control/request_internal.h
libdaemon_a_SOURCES += daemon/control/request_maps.c daemon/control/request_peer.c
libdaemon_a_SOURCES += daemon/control/request_types.c
