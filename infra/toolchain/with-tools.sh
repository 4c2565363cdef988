#!/bin/sh
# Runs a command with Node 24, a Kubernetes control plane and the npm dependencies at hand, installing what is missing.
# Usage: with-tools.sh [--nodes] COMMAND [ARGUMENT...]     --nodes also provides the programs of a real node.
set -eu

here=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)
root=${here%/infra/toolchain}
case ${XDG_CACHE_HOME:-} in
  /*) cache=$XDG_CACHE_HOME/onkube ;;
  *) cache=$HOME/.cache/onkube ;;
esac
tools=$cache/tools-$(cksum <"$here/environment.yml" | cut -d' ' -f1)

programs='etcd kube-apiserver kube-controller-manager kube-scheduler kubectl'
if [ "${1:-}" = --nodes ]; then
  programs="$programs kubelet kubeadm kube-proxy"
  shift
fi

say() { printf '%s\n' "$@" >&2; }
fail() {
  say "$@"
  exit 1
}

oldest_version() {
  case $1 in
    node) echo 24.0 ;;
    etcd) echo 3.4 ;;
    *) echo 1.32 ;;
  esac
}

version_of() {
  case ${1##*/} in
    kubectl) "$1" version --client ;;
    kubeadm) "$1" version -o short ;;
    *) "$1" --version ;;
  esac 2>/dev/null | sed -n '1s/^[^0-9]*\([0-9][0-9]*\.[0-9][0-9]*\).*/\1/p'
}

# Prints those of the named programs that are absent or too old, looking where the tests will look.
unsuitable() {
  for name; do
    found=$(PATH=${KUBEBUILDER_ASSETS:+$KUBEBUILDER_ASSETS:}$PATH && version_of "$name")
    oldest=$(oldest_version "$name")
    [ -n "$found" ] && [ $((${found%.*} * 1000 + ${found#*.})) -ge $((${oldest%.*} * 1000 + ${oldest#*.})) ] ||
      echo "$name"
  done
}

is_installed() {
  for name in $programs; do [ -x "$tools/kubernetes/$name" ] || return 1; done
  [ -x "$tools/node/node" ]
}

explain_what_is_missing() {
  say 'These programs are missing or too old:'
  for name in $missing_node $missing_programs; do say "  $name $(oldest_version "$name") or later"; done
  fail 'Put them on PATH, or the Kubernetes programs and etcd in the folder that KUBEBUILDER_ASSETS names.' \
    "Or install micromamba, mamba or conda and run this again: they are then installed into $cache."
}

# Installs into a folder of its own and publishes it with one link. So an installation that was cut short is never
# used, and of two that run at once the second is thrown away.
install_tools() {
  installer=$(command -v micromamba || command -v mamba || command -v conda) || explain_what_is_missing
  say "Installing Node.js, Kubernetes and etcd from conda-forge into $cache. This is done once."
  mkdir -p "$cache"
  draft=$(mktemp -d "$tools.XXXXXX")
  trap 'rm -rf "$draft"' EXIT
  trap 'exit 130' HUP INT TERM
  # The installers disagree on how an environment file shuts out other channels, but all take these arguments.
  sed -n 's/^  - \(.*=.*\)/\1/p' "$here/environment.yml" >"$draft/packages.txt"
  "$installer" create --yes --quiet --prefix "$draft/env" --override-channels --channel conda-forge \
    --file "$draft/packages.txt" >&2 ||
    fail "${installer##*/} could not install $here/environment.yml."
  # Only these go on PATH, so that the environment's other programs do not hide the machine's.
  mkdir "$draft/node" "$draft/kubernetes"
  ln -s "$draft/env/bin/node" "$draft/node/"
  ln -s "$draft/env/bin/etcd" "$draft"/env/bin/kube* "$draft/kubernetes/"
  [ ! -L "$tools" ] || is_installed || rm -f "$tools"
  if ln -sn "$draft" "$tools" 2>/dev/null; then trap - EXIT; else rm -rf "$draft"; fi
  trap - HUP INT TERM
  is_installed || fail "The installation in $tools is incomplete. Remove it and run this again."
  # `onkube/testing` looks here when it is used without this script.
  [ -e "$cache/tools" ] && [ ! -L "$cache/tools" ] || ln -sfn "$tools/env" "$cache/tools"
}

[ $# -gt 0 ] || fail 'Usage: with-tools.sh [--nodes] COMMAND [ARGUMENT...]'

missing_node=$(KUBEBUILDER_ASSETS='' && unsuitable node)
# shellcheck disable=SC2086 # The list is split on purpose.
missing_programs=$(unsuitable $programs)
[ -z "$missing_node$missing_programs" ] || is_installed || install_tools

# The Kubernetes programs come all from the machine or all from the cache, so that their versions agree.
[ -z "$missing_programs" ] || export KUBEBUILDER_ASSETS="$tools/kubernetes"
PATH=${KUBEBUILDER_ASSETS:+$KUBEBUILDER_ASSETS:}$PATH
[ -z "$missing_node" ] || PATH=$tools/node:$PATH
export PATH="$root/node_modules/.bin:$PATH"

if ! node "$here/dependencies-current.js"; then
  say 'Installing the npm dependencies.'
  # A checkout runs from source, so it needs no build.
  (cd "$root" && npm ci --include=dev --ignore-scripts --no-audit --no-fund >&2) || fail 'npm ci failed.'
fi

exec "$@"
