# Shared by scripts/install and scripts/install-server, which set $SOURCE and $NAME first.
# A release is a Python environment in $OPT/releases; $OPT/current names the one in use.
# shellcheck shell=bash disable=SC2154

umask 022
export PATH="$PATH:/usr/sbin:/sbin"

SCRIPT=scripts/${0##*/}
PYTHON=/usr/bin/python3 # the system's: a service's user cannot reach one in somebody's home
OPT=/opt/$NAME
# shellcheck disable=SC2034
ETC=/etc/$NAME

say() { printf '%s\n' "$@" >&2; }
fail() { say "$@" && exit 1; }
refuse() { say "$@" && exit 2; }

need_value() { [[ -n ${2:-} ]] || refuse "$1 needs a value. See $SCRIPT --help."; }

lock_as_root() {
  ((EUID == 0)) || refuse "Run it with sudo."
  [[ -d /run/systemd/system ]] || fail "This machine does not run systemd. Run stand-uploader under your own supervisor."
  exec {lock}>"/run/$NAME-install.lock"
  flock --nonblock "$lock" || fail "Another $SCRIPT is at work. Wait for it."
  cd /
}

# Usage: make_system_user USER HOME
make_system_user() {
  getent group "$1" >/dev/null || groupadd --system "$1"
  id "$1" &>/dev/null || useradd --system --gid "$1" --home-dir "$2" --no-create-home --shell /usr/sbin/nologin "$1"
}

# Not `uname`: 32-bit Raspberry Pi OS often runs on a 64-bit kernel.
need_64_bits() {
  [[ $(getconf LONG_BIT) == 64 ]] ||
    fail "This system is 32-bit, and stand-uploader needs a 64-bit one: its Python packages are not built for 32 bits." \
      "On a Raspberry Pi 3, 4, 5 or Zero 2, install Raspberry Pi OS (64-bit). Nothing was changed."
}

need_python() {
  "$PYTHON" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
    fail "$PYTHON must be Python 3.11 or later, as in Debian 12, Raspberry Pi OS 12 and Ubuntu 24.04."
  "$PYTHON" -c 'import ensurepip' 2>/dev/null || "$SOURCE/scripts/lib/need" ensurepip:python3-venv
}

# Usage: pip_in TOOLS ARGUMENT...   pip has an environment of its own, which is made once.
pip_in() {
  "$1/bin/python" -c 'import pip' 2>/dev/null || "$PYTHON" -m venv --clear "$1"
  "$1/bin/python" -m pip --quiet --disable-pip-version-check --no-input "${@:2}"
}

save_wheels() {
  need_64_bits
  need_python
  tools=$(mktemp --directory)
  trap 'rm -rf "$tools"' EXIT
  # hatchling too: each install builds the project from its own copy of the source.
  pip_in "$tools" wheel --constraint "$SOURCE/constraints.txt" --wheel-dir "$wheels" "$SOURCE" hatchling
  rm "$wheels"/stand_uploader-*.whl
  echo "The packages are in $wheels. They fit machines with $("$PYTHON" --version) on $(uname -m)."
}

# The same source on the same Python is the same release, so a second run builds nothing and needs no network.
fingerprint() (
  cd "$SOURCE" || exit
  {
    "$PYTHON" -c 'import sys; print(sys.version_info[:2])'
    find stand_uploader pyproject.toml constraints.txt -type f ! -name '*.pyc' -print0 | sort -z | xargs -0 sha256sum
  } | sha256sum | cut -c -12
)

# Sets $release. The one in use is not touched.
build_release() {
  release=$OPT/releases/$(fingerprint)
  [[ ! -e $release/complete ]] || return 0
  say "Installing Python packages into $release ..."
  local from=()
  [[ -z $wheels ]] || from=(--no-index --find-links "$wheels")
  mkdir -p "$OPT/releases"
  "$PYTHON" -m venv --clear --without-pip "$release"
  if ! pip_in "$OPT/tools" --python "$release/bin/python" install "${from[@]}" \
    --constraint "$SOURCE/constraints.txt" "$SOURCE"; then
    rm -rf "$release"
    fail "The Python packages could not be installed, and nothing was changed." \
      "Check the network, or bring them along: see --save-wheels and --wheels."
  fi
  sync --file-system "$release"
  touch "$release/complete"
}

switch_to() {
  ln -sfn "$1" "$OPT/next"
  mv -T "$OPT/next" "$OPT/current"
}

remove_other_releases() {
  find "$OPT/releases" -mindepth 1 -maxdepth 1 ! -path "$release" -exec rm -rf {} +
  rm -rf "$OPT"/before.*
}
