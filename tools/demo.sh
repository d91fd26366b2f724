#!/usr/bin/env bash
# Installs what is missing, builds into build/, and runs AG-GEMM.
#
#   tools/demo.sh [OPTION...]    with the options of `ferry run`
set -euo pipefail
# shellcheck source=tools/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"
readonly caller=$OLDPWD

# Standard output is kept for the result.
{
  install_build_tools
  configure auto
  compile ferry_command
  echo
} >&2
cd "$caller"
exec "$build/bin/ferry" run ag-gemm "$@"
