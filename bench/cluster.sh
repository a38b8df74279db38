#!/usr/bin/env bash
# Benchmarks a cluster on a temporary PostgreSQL server. Prints one line of JSON for each run.
#
#   bench/cluster.sh EXECUTABLE LOADGEN [cycles] [wake] [workspaces]
set -euo pipefail
shopt -s inherit_errexit
executable=$(realpath "$1") loadgen=$(realpath "$2")
shift 2
[ $# -gt 0 ] || set -- cycles wake workspaces
cd "$(dirname "$0")/.."
# shellcheck source=tests/tools.sh
source tests/tools.sh
# shellcheck source=tests/gateway.sh
source tests/gateway.sh
# shellcheck source=tests/cluster.sh
source tests/cluster.sh

temp_directory=$(mktemp -d)
trap 'stop_nodes; stop_postgres; rm -rf "$temp_directory"' EXIT
start_postgres -c shared_buffers=256MB

stop_nodes() {
  jobs -pr | xargs -r kill
  wait
  rm -rf "$temp_directory/.agent-bridge"
}

# start_nodes DATABASE COUNT: starts COUNT nodes and stores their URLs in `nodes`. Exports
# PUBLISHER_TOKEN and WORKER_TOKEN for the workspace `busy`.
start_nodes() {
  create_database "$1"
  nodes=()
  for _ in $(seq "$2"); do
    start_gateway --no-rate-limits
    nodes+=("$gateway_url")
  done
  PUBLISHER_TOKEN=$(provision_tokens busy/publisher/full)
  WORKER_TOKEN=$(provision_tokens busy/worker/full)
  export PUBLISHER_TOKEN WORKER_TOKEN
}

provision_tokens() {
  provision_credentials "$@" | sed -n 's/.*"token": "\(.*\)".*/\1/p'
}

join_with_commas() {
  local IFS=,
  echo "$*"
}

# add_label NAME [FIELDS]: inserts "run": NAME and FIELDS into the JSON object on standard input.
add_label() {
  sed "s/^{/{\"run\":\"$1\",${2:-}/"
}

get_request_count() {
  curl -fsS --noproxy '*' -H "authorization: Bearer $WORKER_TOKEN" "$1/metrics" |
    sed -n 's/^agent_bridge_gateway_requests_total //p'
}

# Interleaves the runs of the plain SKIP LOCKED queue and of the clusters, so that background noise
# affects them equally.
benchmark_cycles() {
  local round node_count report
  for round in 1 2 3; do
    "$loadgen" postgres cycle --connections 64 --url "$(get_database_url admin postgres)" |
      add_label "plain SKIP LOCKED queue"
    for node_count in 1 3; do
      start_nodes "cycles_${round}_$node_count" "$node_count"
      report=$("$loadgen" bridge cycle --connections 64 --url "$(join_with_commas "${nodes[@]}")")
      add_label "nodes: $node_count" \
        "\"requests\":[$(for node in "${nodes[@]}"; do get_request_count "$node"; done | paste -sd,)]," \
        <<<"$report"
      stop_nodes
    done
  done
}

benchmark_wake() {
  start_nodes wake 2
  python3 bench/cluster.py wake "${nodes[@]}" | add_label "wake on another node"
  stop_nodes
}

get_commit_count() {
  run_sql "$(get_database_url admin postgres)" \
    -c "select xact_commit from pg_stat_database where datname = 'workspaces'"
}

benchmark_workspaces() {
  local initial_commit_count
  start_nodes workspaces 1
  provision_tokens idle{1..999}/agent/full >"$temp_directory/tokens"
  python3 bench/cluster.py send "$gateway_url" <"$temp_directory/tokens" |
    add_label "first send to each workspace"
  python3 bench/cluster.py send "$gateway_url" <"$temp_directory/tokens" |
    add_label "idle workspaces"
  "$loadgen" bridge cycle --connections 64 --seconds 10 --url "$gateway_url" >"$temp_directory/busy" &
  sleep 1
  python3 bench/cluster.py send "$gateway_url" <"$temp_directory/tokens" |
    add_label "idle workspaces, with one busy"
  wait $!
  add_label busy <"$temp_directory/busy"
  # An idle PostgreSQL session flushes its statistics up to ten seconds late.
  sleep 12
  initial_commit_count=$(get_commit_count)
  sleep 10
  echo "{\"run\":\"idle\",\"statements_in_10_seconds\":$(($(get_commit_count) - initial_commit_count))}"
  stop_nodes
}

for benchmark in "$@"; do
  case $benchmark in
    cycles) benchmark_cycles ;;
    wake) benchmark_wake ;;
    workspaces) benchmark_workspaces ;;
    *)
      echo "unknown benchmark: $benchmark" >&2
      exit 2 ;;
  esac
done
