# The daemon and the client, for the chart in contrib/kubernetes. See docs/kubernetes.md.
ARG BASE=debian:12-slim

FROM $BASE AS build
WORKDIR /source
COPY scripts/packages.txt .
RUN apt-get update && \
    apt-get install -y --no-install-recommends $(sed -n 's/^build //p' packages.txt)
COPY . .
# noopt builds faster.
ARG DEB_BUILD_OPTIONS=
RUN autoreconf --install && \
    eval "$(DEB_BUILD_MAINT_OPTIONS=hardening=+all dpkg-buildflags --export=sh)" && \
    mkdir /build && cd /build && \
    /source/configure --quiet --prefix=/usr --sysconfdir=/etc --without-systemd && \
    make -j"$(nproc)" && \
    make install-strip DESTDIR=/installed

FROM $BASE
RUN apt-get update && \
    apt-get install -y --no-install-recommends ibverbs-providers librdmacm1 libcurl3-gnutls \
        libevent-core-2.1-7 libevent-pthreads-2.1-7 libjansson4 libmicrohttpd12 libmnl0 libnuma1 \
        libsqlite3-0 libunistring2 libyaml-0-2 libcap2-bin curl && \
    rm -rf /var/lib/apt/lists/* && \
    useradd --uid 14791 --user-group --no-log-init --home-dir /var/lib/rdmabenchd rdmabench && \
    install -d -o rdmabench -g rdmabench -m 700 /var/lib/rdmabenchd
COPY --from=build /installed/usr/sbin/rdmabenchd /usr/sbin/
COPY --from=build /installed/usr/bin/rdmabench /usr/bin/
# A user other than root keeps a container's capability only if the program's file names it.
# With +ep, the daemon could not start in a container that lacks it.
RUN setcap cap_ipc_lock+p /usr/sbin/rdmabenchd
USER 14791:14791
ENTRYPOINT ["/usr/sbin/rdmabenchd"]
