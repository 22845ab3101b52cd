#!/bin/sh
# Inside another system, runs this machine's Python, whose version and modules the tests need.
libraries=/host/usr/lib/$(uname -m)-linux-gnu
exec "$libraries"/ld-linux-*.so.? --library-path "$libraries" /host/usr/bin/python3 "$@"
