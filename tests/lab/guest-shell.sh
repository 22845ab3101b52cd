#!/bin/busybox sh
# shellcheck shell=dash
# A guest's command server. A caller sends the lab's secret, a length and a script of that length,
# and gets the script's output, then a line with the secret and the exit status.

if [ "$1" = listen ]; then
    /run/lab/busybox nc -ll -p 7000 -e /run/lab/busybox sh /run/lab/shell &
    until /run/lab/busybox netstat -ltn | /run/lab/busybox grep -q ':7000 '; do
        /run/lab/busybox sleep 0.1
    done
    echo "lab guest is ready"
    [ -z "$2" ] || exec "$2"
    # As process 1, waiting also reaps orphans.
    wait
    exit
fi

read -r secret </run/lab/secret
read -r given
[ "$given" = "$secret" ] || exit
read -r length
head -c "$length" >"/run/lab/script.$$"
/bin/bash "/run/lab/script.$$" </dev/null 2>&1
printf '\n%s %s\n' "$secret" "$?"
rm "/run/lab/script.$$"
