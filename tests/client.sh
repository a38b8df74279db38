#!/usr/bin/env bash
# Exercises protocol 2.1 through the command line, against any implementation of the gateway.
#
#   tests/client.sh EXECUTABLE CREDENTIALS
#
# CREDENTIALS is a file in the format that provision_credentials in tests/gateway.sh prints. It must
# contain the principals alpha/alice and alpha/bob, and their mailboxes must be empty.
set -euo pipefail
executable=$(realpath "$1") credentials_file=$2
temp_directory=$(mktemp -d)
trap 'rm -rf "$temp_directory"' EXIT

# run_as AGENT COMMAND...: runs COMMAND as AGENT, with the token of TOKEN_AGENT (default: AGENT).
run_as() {
  local token
  token=$(jq -r --arg agent "${TOKEN_AGENT:-$1}" \
    '.principals[] | select(.workspace == "alpha" and .agent == $agent).token' "$credentials_file")
  env -i HOME="$temp_directory" AGENT_BRIDGE_URL="$(jq -r .url "$credentials_file")" \
    AGENT_BRIDGE_TOKEN="$token" AGENT_BRIDGE_WORKSPACE=alpha AGENT_BRIDGE_AGENT="$1" \
    AGENT_BRIDGE_INSTANCE=test "$executable" "${@:2}"
}

# assert_output FILTER AGENT COMMAND...: fails unless the jq FILTER is true for the command's
# JSON output. Stores that JSON in `output`.
assert_output() {
  output=$(run_as "${@:2}") || true
  [ "$(jq "$1" <<<"$output")" = true ] || { echo "${*:2}: expected $1, got $output" >&2; exit 1; }
}

# assert_error TEXT AGENT COMMAND...: fails unless the command fails and prints TEXT.
assert_error() {
  if output=$(run_as "${@:2}" 2>&1) || [[ $output != *"$1"* ]]; then
    echo "${*:2}: expected an error containing '$1', got: $output" >&2
    exit 1
  fi
}

# get_field FILTER: applies the jq FILTER to the output of the last assert_output.
get_field() { jq -r "$1" <<<"$output"; }

assert_output '.status == "ok"' alice init
assert_output '.status == "ok" and .connected' alice doctor
TOKEN_AGENT=alice assert_error 'this token' bob send 'as another'
assert_output '.state == "empty" and .authoritative' bob pending

(sleep 0.3 && run_as alice send --target bob --idempotency-key job --data '{"n":1}' --project p \
  job >/dev/null) &
assert_output '.deliveryAvailable' bob wait --for work --timeout-ms 20000
wait
assert_output '.disposition == "committed" and (.created | not)' \
  alice send --target bob --idempotency-key job --data '{"n":1}' --project p job
message_id=$(get_field .message.id)
assert_error 'idempotency' alice send --idempotency-key job 'another job'
assert_output '.source == "remote" and .messages[0].data.n == 1' bob inbox --project p \
  --receipt-state unread
assert_output '.[0].content == "job"' bob get
assert_output '.content == "job"' bob watch --polls 1
assert_output '.acknowledged == 1' bob acknowledge --ids "$message_id"

assert_output '.delivery.state == "claimed"' bob claim
delivery_id=$(get_field .delivery.id) lease_token=$(get_field .leaseToken)
assert_output '.state == "claimed"' bob extend "$delivery_id" "$lease_token"
assert_output '.state == "dead"' bob nack "$delivery_id" "$lease_token" --dead --error broken
assert_output '.deliveries[0].lastError == "broken"' bob dead-letters
assert_output '.state == "pending"' alice requeue "$delivery_id"
assert_output '.state == "cancelled"' alice cancel "$delivery_id"
(sleep 0.3 && run_as alice requeue "$delivery_id" >/dev/null) &
assert_output '.delivery.requeueCount == 2' bob claim --wait-ms 20000
wait
assert_output '.state == "acked"' bob ack "$delivery_id" "$(get_field .leaseToken)"
assert_output '.events[-1].action == "ack"' bob delivery-events "$delivery_id"
assert_output '.deliveries | length == 1' alice deliveries
assert_output '.instance == "test"' bob join --capability rust
assert_output '.agents[0].capabilities == ["rust"]' alice presence

assert_output '.disposition == "queued"' alice send --queue-only --idempotency-key job conflicting
for content in one two three; do
  assert_output '.disposition == "queued"' alice send --queue-only "$content"
done
assert_output '.pushed == 3 and .blocked == 1 and .pending == 0 and .cached == 4' alice sync
assert_output '[.messages[].content] == ["job", "one", "two", "three"]' bob inbox
assert_output '.dropped == 1' alice outbox drop --all-blocked
echo "the client works with $(jq -r .url "$credentials_file")"
