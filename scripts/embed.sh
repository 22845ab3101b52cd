#!/bin/sh
# Prints C that defines TABLE, an array of struct embedded_file (daemon/base/embedded.h).
# Usage: embed.sh TABLE FILE...
set -eu

table=$1
shift

echo '#include "base/embedded.h"'
number=0
for file; do
    number=$((number + 1))
    bytes=$(od -An -v -tu1 "$file")
    echo "static const unsigned char file${number}[] = {"
    echo "$bytes" | sed 's/ *\([0-9][0-9]*\)/\1,/g'
    echo '0};'
done

echo "const struct embedded_file ${table}[] = {"
number=0
for file; do
    number=$((number + 1))
    echo "{\"${file##*/}\", file$number, sizeof file$number - 1},"
done
echo '{0}};'
