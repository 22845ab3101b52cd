libdaemon_a_SOURCES += daemon/ping/datagram.c daemon/ping/datagram.h
libdaemon_a_SOURCES += daemon/ping/endpoint.c daemon/ping/endpoint.h
libdaemon_a_SOURCES += daemon/ping/peer_ping.c daemon/ping/peer_ping.h
libdaemon_a_SOURCES += daemon/ping/ping.c daemon/ping/ping.h
libdaemon_a_SOURCES += daemon/ping/pinger.c daemon/ping/pinger.h
libdaemon_a_SOURCES += daemon/ping/mesh_internal.h daemon/ping/mesh_routes.c
libdaemon_a_SOURCES += daemon/ping/mesh_probes.c daemon/ping/mesh_probes.h
libdaemon_a_SOURCES += daemon/ping/probe_stream.c daemon/ping/probe_stream.h
