# Shared by the scripts. Source it; it leaves you in the project's root with .venv on PATH.
# shellcheck shell=bash

CALLER_DIR=$PWD
export CALLER_DIR
cd "$(dirname "${BASH_SOURCE[0]}")/../.." || exit 1
export PATH="$PWD/.venv/bin:$PATH:/usr/sbin:/sbin"

# Makes .venv hold the project and the tested versions of one extra.
python_environment() {
  local extra=$1 fingerprint
  fingerprint=$({ pwd; cat pyproject.toml constraints.txt; } | cksum)
  [[ $(cat ".venv/$extra.installed" 2>/dev/null) == "$fingerprint" ]] && return
  if [[ ! -x .venv/bin/pip ]]; then
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed.")'
    python3 -c 'import ensurepip' 2>/dev/null || scripts/lib/need ensurepip:python3-venv
    python3 -m venv --clear .venv
  fi
  echo "Installing Python packages into .venv ..." >&2
  .venv/bin/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e ".[$extra]"
  echo "$fingerprint" >".venv/$extra.installed"
  hash -r
}
