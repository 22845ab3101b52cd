libdaemon_a_SOURCES += daemon/base/cgroup.c daemon/base/cgroup.h
