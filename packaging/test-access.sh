#!/usr/bin/env bash
# Checks who may do what to a real agent. Run it as root: it borrows user and
# group numbers, and makes no accounts.
set -euo pipefail
scratch=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null; wait; rm -rf "$scratch"' EXIT
install -m 755 "${1:?usage: packaging/test-access.sh MUSTER}" "$scratch/muster"
cd "$scratch"
chown 60001 . && chmod 755 .
export MUSTER_SOCKET=$scratch/a.sock
ip=127.$((RANDOM % 250 + 1)).$((RANDOM % 250)).1

owner=(setpriv --reuid 60001 --regid 60001 --groups 60000)
group=(setpriv --reuid 60002 --regid 60002 --groups 60000)
other=(setpriv --reuid 60003 --regid 60003 --clear-groups)
passed=0 failed=0

# want CODE TEXT COMMAND... keeps all output, to be searched for secrets.
want() {
	local code=0 out
	out=$("${@:3}" 2>&1 </dev/null) || code=$?
	printf '%s\n' "$out" >>said
	if [[ $code == "$1" && $out == *"$2"* ]]; then
		passed=$((passed + 1))
	else
		failed=$((failed + 1))
		echo "FAIL: ${*:3}: want $1 and \"$2\", got $code and: $out"
	fi
}

# http STATUS PATH [FLAG...] asks the listener at $listener.
http() { want 0 "<$1>" curl -sS --noproxy '*' --max-time 30 -w '<%{http_code}>' "${@:3}" "http://$listener$2"; }

for secret in key next-key token; do ./muster keygen | install -o 60001 -m 600 /dev/stdin "$secret"; done
"${owner[@]}" ./muster agent --name a --bind "$ip" --expect 1 --data-dir data --socket-group 60000 --key-file key \
	--http "$ip:7947" --http-token-file token --log-level debug --handler 'leader-gained=env >handler.env' 2>a.log &
agent=$!
"${owner[@]}" ./muster agent --name trial --bind "$ip:7948" --socket trial.sock --http "$ip:7949" 2>trial.log &
want 0 '' ./muster leader --self --wait 1m
want 0 '' ./muster leader --self --wait 1m --socket trial.sock

# The group may query, lock and set readiness. Others cannot connect.
for command in members status 'why a' locks policy tags 'run job -- true' 'ready --not' ready 'leader --wait 1m'; do
	read -ra words <<<"$command"
	want 0 '' "${group[@]}" ./muster "${words[@]}"
done
want 3 'no permission' "${other[@]}" ./muster members
want 1 'Permission denied' "${group[@]}" cat data/state.db

# Only root and the agent's user may change the cluster.
for command in init "join $ip" leave 'remove a' 'drain a' transfer 'policy --voters 3' 'recover --dead a --confirm' \
	'tags --set a=b' 'event deploy' 'query load' 'keys list' 'keys use --fingerprint 00'; do
	read -ra words <<<"$command"
	want 1 'only root and' "${group[@]}" ./muster "${words[@]}"
done
want 0 '' "${owner[@]}" ./muster policy --voters 3
want 0 '' ./muster keys install next-key
want 0 '' ./muster keys use next-key
want 0 '' ./muster keys list --json

# With a token, only the probes answer without it. Nothing can be changed with it.
listener=$ip:7947
for path in / /metrics /v1/members /v1/members/a /v1/status /v1/leader /v1/locks; do
	http 401 "$path"
	http 401 "$path" -H 'Authorization: Bearer wrong'
	http 200 "$path" -H "Authorization: Bearer $(<token)"
done
for path in /healthz /readyz /v1/leader/self; do http '200 0' "$path" -w '<%{http_code} %{size_download}>'; done
for path in /v1/leave /v1/policy /v1/tags /v1/locks/job/acquire; do http 405 "$path" -X POST -u "any:$(<token)"; done
http 405 /v1/ready/hold -X PUT -u "any:$(<token)"
http 404 /v1/keys -u "any:$(<token)"

# With none, the Host header must name loopback.
listener=$ip:7949
http 200 /v1/members
http 403 /v1/members -H 'Host: rebound.example'

# Secrets stay out of everything, even when one is given in place of its file.
want 2 'name of a file' ./muster agent --validate --key-file "$(<key)"
want 2 'name of a file' ./muster agent --validate --http "$ip" --http-token-file "$(<token)"
want 2 '' ./muster agent --validate --config key
for secret in key next-key token; do
	want 1 '' grep -lF "$(tr -d = <"$secret")" said a.log handler.env "/proc/$agent/cmdline"
done

echo "$passed passed, $failed failed"
((failed == 0))
