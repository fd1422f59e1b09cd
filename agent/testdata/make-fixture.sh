#!/usr/bin/env bash
# Writes the data directories of two voters, for upgrade_test.go. Run it on Linux,
# once for each new storage format. The fixtures of older formats never change.
set -euo pipefail
muster=$(realpath "${1:?usage: make-fixture.sh MUSTER FOLDER}")
mkdir "$2" && out=$(realpath "$2")
scratch=$(mktemp -d)
trap 'kill -KILL $(jobs -p) 2>/dev/null; wait; rm -rf "$scratch"' EXIT
cd "$scratch"
export MUSTER_SOCKET=a.sock

printf 'the original key' | base64 >old.key
printf 'the key after it' | base64 >new.key
pids=()
for name in a b c; do
	"$muster" agent --name $name --bind "127.86.1.$((${#pids[@]} + 1)):7611" --join 127.86.1.1:7611 --expect 3 --zone "zone-$name" \
		--tag "was=$name" --key-file old.key --data-dir $name --socket $name.sock 2>$name.log &
	pids+=($!)
done
for name in a b c; do "$muster" status --wait 1m --socket $name.sock >/dev/null; done

"$muster" run --once monday nightly -- true
# Enough entries for a snapshot, which then holds the above. The rest is in the log behind it.
for _ in {1..130}; do "$muster" run filler -- true; done
"$muster" run --once tuesday nightly -- true
"$muster" policy --voters 3 --replace-after 0 --forget-after 0
curl -sS --fail-with-body --unix-socket a.sock http://muster/v1/locks/scheduler/acquire \
	-d '{"session": "the-fixture-session", "ttl_ms": 600000, "wait_ms": 10000}'
"$muster" keys install new.key
"$muster" keys use new.key
"$muster" keys remove old.key
"$muster" drain --for 2h --wait 1m c
kill "${pids[2]}" && wait "${pids[2]}"
sleep 1 # The list of members is written a little later.
"$muster" status --json >"$out/status.json" || true
kill -KILL "${pids[@]:0:2}" && wait
for name in a b; do install -D -m 644 $name/state.db "$out/$name/state.db"; done
