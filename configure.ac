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
AS_IF([test -z "$PKG_CONFIG"], [AC_MSG_ERROR([pkg-config is missing: install the package pkg-config])])

dnl NEED_LIBRARY(PREFIX, MODULES, DEBIAN-PACKAGE)
AC_DEFUN([NEED_LIBRARY],
  [PKG_CHECK_MODULES([$1], [$2], [], [AC_MSG_ERROR([$2 is missing: install the package $3])])])
NEED_LIBRARY([IBVERBS], [libibverbs >= 1.11], [libibverbs-dev])
NEED_LIBRARY([RDMACM], [librdmacm], [librdmacm-dev])
NEED_LIBRARY([MNL], [libmnl], [libmnl-dev])
NEED_LIBRARY([NUMA], [numa], [libnuma-dev])
NEED_LIBRARY([EVENT], [libevent_core >= 2.1 libevent_pthreads], [libevent-dev])
NEED_LIBRARY([JANSSON], [jansson >= 2.13], [libjansson-dev])
NEED_LIBRARY([MHD], [libmicrohttpd >= 0.9.75], [libmicrohttpd-dev])
NEED_LIBRARY([CURL], [libcurl >= 7.87], [libcurl4-gnutls-dev])
dnl GnuTLS is built on Nettle and GMP, so its package brings them. Older GMPs have no .pc file.
NEED_LIBRARY([GNUTLS], [gnutls >= 3.6 hogweed >= 3.4], [libgnutls28-dev])
AC_CHECK_LIB([gmp], [__gmpz_inits], [GNUTLS_LIBS="$GNUTLS_LIBS -lgmp"],
  [AC_MSG_ERROR([gmp is missing: install the package libgmp-dev])])
NEED_LIBRARY([SQLITE], [sqlite3], [libsqlite3-dev])
NEED_LIBRARY([INIH], [inih], [libinih-dev])

AC_ARG_WITH([systemd],
  [AS_HELP_STRING([--without-systemd], [no readiness or watchdog messages (default: when found)])],
  [], [with_systemd=check])
AS_IF([test "$with_systemd" != no],
  [PKG_CHECK_MODULES([SYSTEMD], [libsystemd],
    [AC_DEFINE([HAVE_SYSTEMD], [1], [Whether libsystemd is linked.])],
    [AS_IF([test "$with_systemd" = yes],
      [AC_MSG_ERROR([libsystemd is missing: install the package libsystemd-dev])])])])

AC_ARG_WITH([systemdunitdir],
  [AS_HELP_STRING([--with-systemdunitdir=DIR], [where the unit goes (default: PREFIX/lib/systemd/system)])],
  [], [with_systemdunitdir='${prefix}/lib/systemd/system'])
AS_CASE([$with_systemdunitdir], [yes|no], [AC_MSG_ERROR([--with-systemdunitdir takes a directory])])
AC_SUBST([systemdunitdir], [$with_systemdunitdir])

dnl The manual and the examples name /etc, so an ordinary installation keeps the config there.
AS_IF([test "$prefix" = NONE && test "$sysconfdir" = '${prefix}/etc'], [sysconfdir=/etc])

PKG_CHECK_MODULES([CMOCKA], [cmocka], [],
  [AC_MSG_WARN([cmocka is missing: "make check" needs the package libcmocka-dev])])

PROJECT_CFLAGS="-std=gnu11 -pthread -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes"
AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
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
