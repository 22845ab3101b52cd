AC_INIT([rdmabenchd], [0.1.0])
AC_CONFIG_SRCDIR([daemon/main.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_SUBST([ARFLAGS], [cr])
AM_PROG_AR
AC_PROG_RANLIB
m4_ifndef([PKG_PROG_PKG_CONFIG], [m4_fatal([pkg.m4 is missing: install the package pkg-config])])
PKG_PROG_PKG_CONFIG

dnl MISSING(WHAT, APT-PACKAGE, DNF-PACKAGE)
AC_DEFUN([MISSING], [AC_MSG_ERROR([$1 is missing: install the package $2 (apt) or $3 (dnf)])])
AS_IF([test -z "$PKG_CONFIG"], [MISSING([pkg-config], [pkg-config], [pkgconf-pkg-config])])

dnl NEED_LIBRARY(PREFIX, MODULES, APT-PACKAGE, DNF-PACKAGE)
AC_DEFUN([NEED_LIBRARY], [PKG_CHECK_MODULES([$1], [$2], [], [MISSING([$2], [$3], [$4])])])
dnl NEED_PLAIN_LIBRARY(PREFIX, NAME, FUNCTION, APT-PACKAGE, DNF-PACKAGE): one that may have no .pc file.
AC_DEFUN([NEED_PLAIN_LIBRARY],
  [AC_CHECK_LIB([$2], [$3], [AC_SUBST([$1_LIBS], [-l$2])], [MISSING([lib$2], [$4], [$5])])])

dnl ibv_query_gid_table came with rdma-core 32.
NEED_LIBRARY([IBVERBS], [libibverbs >= 1.11], [libibverbs-dev], [rdma-core-devel])
NEED_LIBRARY([RDMACM], [librdmacm], [librdmacm-dev], [rdma-core-devel])
NEED_LIBRARY([MNL], [libmnl], [libmnl-dev], [libmnl-devel])
NEED_PLAIN_LIBRARY([NUMA], [numa], [numa_available], [libnuma-dev], [numactl-devel])
NEED_LIBRARY([EVENT], [libevent_core >= 2.1 libevent_pthreads], [libevent-dev], [libevent-devel])
NEED_LIBRARY([JANSSON], [jansson >= 2.13], [libjansson-dev], [jansson-devel])
NEED_LIBRARY([MHD], [libmicrohttpd >= 0.9.59], [libmicrohttpd-dev], [libmicrohttpd-devel])
NEED_LIBRARY([CURL], [libcurl >= 7.61], [libcurl4-gnutls-dev], [libcurl-devel])
NEED_LIBRARY([GNUTLS], [gnutls >= 3.6], [libgnutls28-dev], [gnutls-devel])
NEED_LIBRARY([NETTLE], [nettle hogweed >= 3.4], [nettle-dev], [nettle-devel])
NEED_PLAIN_LIBRARY([GMP], [gmp], [__gmpz_inits], [libgmp-dev], [gmp-devel])
GNUTLS_CFLAGS="$GNUTLS_CFLAGS $NETTLE_CFLAGS"
GNUTLS_LIBS="$GNUTLS_LIBS $NETTLE_LIBS $GMP_LIBS"
dnl ON CONFLICT DO UPDATE came with 3.24.
NEED_LIBRARY([SQLITE], [sqlite3 >= 3.24], [libsqlite3-dev], [sqlite-devel])
NEED_LIBRARY([YAML], [yaml-0.1], [libyaml-dev], [libyaml-devel])
NEED_PLAIN_LIBRARY([UNISTRING], [unistring], [u8_check], [libunistring-dev], [libunistring-devel])

dnl SQLite's JSON functions were optional before 3.38, and only a query shows them.
AC_MSG_CHECKING([for JSON in SQLite])
user_CFLAGS=$CFLAGS user_LIBS=$LIBS
CFLAGS="$CFLAGS $SQLITE_CFLAGS" LIBS="$SQLITE_LIBS $LIBS"
AC_RUN_IFELSE([AC_LANG_PROGRAM([[#include <sqlite3.h>]], [[
    sqlite3 *db;
    return sqlite3_open(":memory:", &db) || sqlite3_exec(db, "SELECT json(1)", 0, 0, 0);]])],
  [AC_MSG_RESULT([yes])],
  [MISSING([a SQLite with its JSON functions], [libsqlite3-dev], [sqlite-devel])],
  [AC_MSG_RESULT([assumed])])
CFLAGS=$user_CFLAGS LIBS=$user_LIBS

AC_ARG_WITH([systemd],
  [AS_HELP_STRING([--without-systemd], [no readiness or watchdog messages (default: when found)])],
  [], [with_systemd=check])
AS_IF([test "$with_systemd" != no],
  [PKG_CHECK_MODULES([SYSTEMD], [libsystemd],
    [AC_DEFINE([HAVE_SYSTEMD], [1], [Whether libsystemd is linked.])],
    [AS_IF([test "$with_systemd" = yes],
      [MISSING([libsystemd], [libsystemd-dev], [systemd-devel])])])])

AC_ARG_WITH([systemdunitdir],
  [AS_HELP_STRING([--with-systemdunitdir=DIR], [where the unit goes (default: PREFIX/lib/systemd/system)])],
  [], [with_systemdunitdir='${prefix}/lib/systemd/system'])
AS_CASE([$with_systemdunitdir], [yes|no], [AC_MSG_ERROR([--with-systemdunitdir takes a directory])])
AC_SUBST([systemdunitdir], [$with_systemdunitdir])

dnl The manual and the examples name /etc, so an ordinary installation keeps the config there.
AS_IF([test "$prefix" = NONE && test "$sysconfdir" = '${prefix}/etc'], [sysconfdir=/etc])

PKG_CHECK_MODULES([CMOCKA], [cmocka], [],
  [AC_MSG_WARN([cmocka is missing: "make check" needs the package libcmocka-dev (apt) or libcmocka-devel (dnf)])])

AC_ARG_VAR([EMULATOR], [runs a cross build's programs, for the client's man page and "make check"])
AS_IF([test "$cross_compiling" = yes && test -z "$EMULATOR"],
  [AC_MSG_ERROR([a cross build must run the client: set EMULATOR, for example to qemu-aarch64])])

PROJECT_CFLAGS="-std=gnu11 -pthread -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes"
AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
dnl Before version 11, gcc also gives this warning for members that were left out on purpose.
AC_COMPILE_IFELSE([AC_LANG_SOURCE([[_Static_assert(__GNUC__ >= 11, "");]])], [],
                  [PROJECT_CFLAGS="$PROJECT_CFLAGS -Wno-missing-field-initializers"])
AS_IF([test "$enable_werror" = yes], [PROJECT_CFLAGS="$PROJECT_CFLAGS -Werror"])
AC_ARG_ENABLE([sanitizer],
  [AS_HELP_STRING([--enable-sanitizer=KIND], [address (with undefined behaviour) or thread])],
  [], [enable_sanitizer=no])
AS_CASE([$enable_sanitizer],
  [no], [],
  [address], [PROJECT_CFLAGS="$PROJECT_CFLAGS -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer"],
  [thread], [PROJECT_CFLAGS="$PROJECT_CFLAGS -fsanitize=thread"],
  [AC_MSG_ERROR([--enable-sanitizer takes address or thread])])
AC_SUBST([PROJECT_CFLAGS])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
