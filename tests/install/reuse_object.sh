#!/usr/bin/env bash
# A compiler launcher for Ferry as a subproject: takes the object from $FERRY_BUILD, where it is
# already compiled, since a second build would take minutes. It really compiles ferry-host, which
# needs C++20, fmt, the generated header and the path from Ferry's root.
set -euo pipefail

arguments=("$@")
for i in "${!arguments[@]}"; do
  if [[ ${arguments[i]} == -o ]]; then object=$PWD/${arguments[i + 1]}; fi
done
built=$FERRY_BUILD/${object#"$FERRY_SUBPROJECT"/}
if [[ $object == */ferry-host.unit.cpp.o || ! -f $built ]]; then exec "$@"; fi
cp "$built" "$object"
