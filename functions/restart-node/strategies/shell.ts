// The shell functions that every strategy's script starts with. They need no more than busybox.

/** On the node. It is outside the static pod folder, where a kept manifest would run as a second pod. */
export const STATE_FOLDER = '/var/lib/kubelet/onkube';

export const PRELUDE = String.raw`
set -eu
umask 077
state=$ONKUBE_HOST${STATE_FOLDER}
kept=$state/$ONKUBE_BACKUP
marker=$kept/$ONKUBE_RESTART
work=$kept/work

fail() { echo "$*" >&2; exit 1; }
finish() { rm -rf "$work"; touch "$marker.done"; sync "$marker.done"; }

[ ! -e "$marker.done" ] || { echo "this restart was done before"; exit 0; }
rm -rf "$work"
mkdir -p "$work"

# keep PATH: saves the file as it was before this Operation, and adds the way back to undo.sh.
keep() {
  here=${STATE_FOLDER}/$ONKUBE_BACKUP
  old=$(basename "$1").old
  [ -e "$kept/undo.sh" ] || echo "rm -f $here/*.done $here/*.process" >"$kept/undo.sh"
  if grep -qF " $1" "$kept/undo.sh"; then return; fi
  if [ -e "$ONKUBE_HOST$1" ]; then
    cp -p "$ONKUBE_HOST$1" "$kept/$old"
    sync "$kept/$old"
    echo "cp -p $here/$old $(dirname "$1")/.onkube && mv $(dirname "$1")/.onkube $1" >>"$kept/undo.sh"
  else
    echo "rm -f $1" >>"$kept/undo.sh"
  fi
}

# replace PATH NEW: one rename, from a name that the kubelet and k3s ignore. The file keeps its mode and owner.
replace() {
  target=$ONKUBE_HOST$1
  if cmp -s "$2" "$target"; then return; fi
  keep "$1"
  next=$(dirname "$target")/.onkube
  mkdir -p "$(dirname "$target")"
  [ ! -e "$target" ] || cp -p "$target" "$next"
  cat "$2" >"$next"
  sync "$next"
  mv "$next" "$target"
  echo "replaced $1"
}

# find_process PATTERN: the start time and id of the node's oldest process of that name. One in a container is left out.
find_process() {
  own=$(readlink /proc/self/ns/pid)
  for file in $(grep -lxE "$1" "$ONKUBE_HOST"/proc/[0-9]*/comm 2>/dev/null); do
    folder=$(dirname "$file")
    [ "$(readlink "$folder/ns/pid")" != "$own" ] || awk '$3 != "Z" { print $22, $1 }' "$folder/stat" 2>/dev/null || true
  done | sort -n | head -n 1
}

# note_process PATTERN: remembers which process to end, so that a second run never ends its successor.
note_process() {
  [ -s "$marker.process" ] || find_process "$1" >"$marker.process"
  [ -s "$marker.process" ] || fail "no process named $1 runs on this node; is the strategy right?"
}

# restart_process PATTERN: ends the noted process, and waits until the init system has started one that stays up.
restart_process() {
  noted=$(cat "$marker.process")
  [ "$(find_process "$1")" != "$noted" ] || kill "$(cut -d ' ' -f 2 "$marker.process")"
  last=$noted steady=0
  for _ in $(seq 180); do
    now=$(find_process "$1")
    if [ -n "$now" ] && [ "$now" = "$last" ] && [ "$now" != "$noted" ]; then steady=$((steady + 1)); else steady=0; fi
    [ "$steady" -lt "$ONKUBE_STEADY_SECONDS" ] || { echo "restarted $1"; return; }
    last=$now
    sleep 1
  done
  fail "$1 did not come back, or does not stay up"
}
`;
