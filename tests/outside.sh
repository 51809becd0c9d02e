# shellcheck shell=bash
# What the test scripts share: installing outside software if it is missing, and building meanwhile.

tools=${XDG_CACHE_HOME:-$HOME/.cache}/lanternfish

# exclusively COMMAND... waits for other installs, since builds run beside the tests.
exclusively() {
    mkdir -p "$tools"
    flock "$tools/install.lock" "$@"
}

# debian_packages COMMAND=PACKAGE...
debian_packages() {
    local missing=() pair
    for pair in "$@"; do
        PATH=$PATH:/usr/sbin:/sbin command -v "${pair%%=*}" >/dev/null || missing+=("${pair#*=}")
    done
    ((${#missing[@]} == 0)) || apt_install "${missing[@]}"
}

# apt_install PACKAGE...
apt_install() {
    local sudo=()
    if ! command -v apt-get >/dev/null; then
        echo "Install these Debian packages' equivalents, then try again: $*" >&2
        return 1
    fi
    ((EUID == 0)) || sudo=(sudo)
    echo "Installing $*"
    exclusively "${sudo[@]}" apt-get update -qq
    exclusively "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

# python_packages REQUIREMENT... installs into $tools/venv.
python_packages() {
    if [[ ! -x $tools/venv/bin/pip ]]; then
        # Debian's python3 comes without what a venv needs.
        python3 -c 'import ensurepip' 2>/dev/null || apt_install python3-venv
        python3 -m venv "$tools/venv"
    fi
    exclusively "$tools/venv/bin/pip" install --quiet --disable-pip-version-check "$@"
}

# conda_packages FOLDER ARGUMENT... installs from conda-forge into $tools/FOLDER.
conda_packages() {
    [[ ! -e $tools/$1/installed ]] || return 0
    if ! command -v micromamba >/dev/null; then
        echo "Install micromamba, or else these yourself, then try again: ${*:2}" >&2
        return 1
    fi
    exclusively micromamba create --yes --quiet --channel conda-forge --prefix "$tools/$1" "${@:2}"
    touch "$tools/$1/installed"
}

# npm_packages FOLDER
npm_packages() {
    [[ $1/node_modules/.package-lock.json -nt $1/package-lock.json ]] || npm ci --prefix "$1"
}

# in_background COMMAND... gives it only the processor time that the tests leave, until
# wait_for_background. It is ended if the script fails before that.
in_background() {
    # Linux may share time out between process sessions first, and each browser starts its own.
    setsid sh -c 'echo 19 2>/dev/null >/proc/self/autogroup; exec nice -n 19 "$@"' sh "$@" &
    background=$!
    trap 'kill -- "-$background" 2>/dev/null || true' EXIT
}

wait_for_background() {
    wait "$background"
    trap - EXIT
}
