#!/usr/bin/env bash
# Measures how long the relay takes to copy a store's events into an empty local ClickHouse server.
#
#   bench/relay.sh EXECUTABLE STORE
#
# The store is only read. If AGENT_BRIDGE_AUDITOR_DATABASE_URL is set, that database is read
# instead. Requires curl, jq and GNU time.
set -euo pipefail
executable=$(realpath "$1") store=$(realpath "$2") port=${PORT:-18123}
cd "$(dirname "$0")/.."
# shellcheck source=tests/tools.sh
source tests/tools.sh
ensure_clickhouse
PATH=$PATH:$PWD/target/clickhouse/usr/sbin
temp_directory=$(mktemp -d)
url=http://default:p%40ss%2FMARKER@127.0.0.1:$port

sed "s/@port@/$port/" tests/clickhouse.xml >"$temp_directory/config.xml"
cd "$temp_directory"
env -i PATH="$PATH" clickhouse-server --config-file=config.xml 2>log &
server_pid=$!
trap 'kill -KILL "$server_pid"; wait "$server_pid" 2>/dev/null || true; rm -rf "$temp_directory"' EXIT
until grep -qs 'Ready for connections' log; do kill -0 "$server_pid"; sleep 0.1; done

# run_relay ARGUMENT...: writes the elapsed seconds and the peak RSS in KiB to the file `time`.
run_relay() {
  env -i HOME="$temp_directory" AGENT_BRIDGE_CLICKHOUSE_URL="$url" \
    AGENT_BRIDGE_AUDITOR_DATABASE_URL="${AGENT_BRIDGE_AUDITOR_DATABASE_URL:-}" \
    /usr/bin/time -o time -f '%e %M' "$executable" relay --db "$store" "$@"
}

query_clickhouse() { curl -fsS "$url" --data-binary "$1"; }

for _ in 1 2 3; do
  query_clickhouse 'DROP DATABASE IF EXISTS agent_bridge'
  record_count=$(run_relay --once | jq .sent.records)
  awk -v count="$record_count" \
    '{ printf "%d events in %.2f s: %d a second, %d MiB\n", count, $1, count / $1, $2 / 1024 }' time
done
run_relay --once >/dev/null
echo "with no new events: $(cut -d' ' -f1 time) s"
run_relay status | jq -c '.workspaces[]'
echo "status: $(cut -d' ' -f1 time) s"
query_clickhouse "SELECT 'bytes per event in ClickHouse:', round(sum(bytes_on_disk) / $record_count)
  FROM system.parts WHERE database = 'agent_bridge' AND active"
