# shellcheck shell=bash
# Installs outside software if it is missing. The scripts that need some source this file.

tools=${XDG_CACHE_HOME:-$HOME/.cache}/lanternfish

# debian_packages COMMAND=PACKAGE...
debian_packages() {
    local missing=() pair sudo=()
    for pair in "$@"; do
        PATH=$PATH:/usr/sbin:/sbin command -v "${pair%%=*}" >/dev/null || missing+=("${pair#*=}")
    done
    ((${#missing[@]})) || return 0
    if ! command -v apt-get >/dev/null; then
        echo "Install these Debian packages' equivalents, then try again: ${missing[*]}" >&2
        return 1
    fi
    ((EUID == 0)) || sudo=(sudo)
    echo "Installing ${missing[*]}"
    "${sudo[@]}" apt-get update -qq
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# python_packages REQUIREMENT... installs into $tools/venv.
python_packages() {
    [[ -x $tools/venv/bin/pip ]] || python3 -m venv "$tools/venv"
    "$tools/venv/bin/pip" install --quiet --disable-pip-version-check "$@"
}
