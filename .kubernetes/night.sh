#!/bin/sh
# Runs one shard of one night's campaign, and merges the night's shards that have finished.
# The arguments go to "oncesim campaign". nightly.yaml sets the variables, and acts on the exit code.
# It can be stopped at any point: run again, it goes on from there.
set -eu

stopped=143
trap 'exit $stopped' TERM INT

# A job's UID is random, and the same in all of its pods. Its first part gives the night a
# billion seeds of its own, and a folder of its own even if the job's name was used before.
id=${JOB_UID%%-*}
first_seed=$((0x$id * 1000000000))
night=nights/$JOB_NAME-$id
shard=$night/shard-$SHARD

finished() { grep -Eqs '"finished": ?true' "$1/summary.json"; }

# A copy gets its name only once it is whole, since a damaged corpus stops a campaign.
copy_corpus() {
  for file in "$1"/corpus*.json; do
    [ -f "$file" ] || continue
    cp "$file" "$2/corpus.part"
    mv "$2/corpus.part" "$2/${file##*/}"
  done
}

search() {
  mkdir -p "$shard"
  [ -f "$shard/state.json" ] || copy_corpus corpus "$shard"
  oncesim campaign --first-seed "$first_seed" --shard "$SHARD/$SHARDS" --out "$shard" "$@" &
  campaign=$!
  # Only this shell gets the pod's signal, and the container ends when this shell does.
  trap 'kill $campaign || true; wait $campaign || true; exit $stopped' TERM INT
  status=0
  wait $campaign || status=$?
  trap 'exit $stopped' TERM INT

  # An interrupted campaign exits with 1 or 3, as one with a result does. Only its summary tells them apart.
  finished "$shard" && return
  case $status in
    0 | 1 | 3) exit $stopped ;;
    *) exit $status ;;
  esac
}

# Every shard merges, so that the night has a report even if some shard never finishes.
# The verdict of the whole night becomes the exit code of the shard that finishes last.
merge() {
  set --
  for folder in "$night"/shard-*; do
    if finished "$folder"; then set -- "$@" "$folder"; fi
  done
  rm -rf "$night/merged"
  status=0
  oncesim merge --out "$night/merged" "$@" >"$night/merge.txt" || status=$?
  ln -sfn "$night/merged" latest
  if [ $# -lt "$SHARDS" ]; then
    echo "$# of $SHARDS shards have finished, and are merged in $night/merged"
    return
  fi
  cat "$night/merge.txt"
  copy_corpus "$night/merged" corpus
  exit $status
}

mkdir -p nights corpus
# This comes first, so that a full volume gets room again.
if [ "$SHARD" = 0 ]; then
  find nights -mindepth 1 -maxdepth 1 -mtime "+$KEEP_DAYS" -exec rm -rf {} +
fi

# A campaign that has finished would search for as long again.
finished "$shard" || search "$@"

exec 9>"$night/merge.lock"
flock 9
merge
