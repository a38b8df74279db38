# shellcheck shell=bash
# Starts a temporary gateway and provisions credentials, for the conformance suites and benchmarks.
# The caller sets `executable` to the agent-bridge binary and `temp_directory` to an empty
# directory.

# NAME=VALUE environment variables that select the journal back end. Empty selects the local store.
backend_env=()
# A command, such as strace, that is prepended to the server's command line.
server_wrapper=()

# run_isolated COMMAND...: runs COMMAND with a cleared environment and a temporary HOME.
run_isolated() {
  env -i HOME="${temp_directory:?}" PATH="$PATH" "$@"
}

# start_gateway FLAG...: sets `gateway_url` and `gateway_pid`.
start_gateway() {
  rm -f "$temp_directory/gateway.stdout"
  mkfifo "$temp_directory/gateway.stdout"
  env -i HOME="$temp_directory" "${backend_env[@]}" "${server_wrapper[@]}" "${executable:?}" serve \
    --port 0 "$@" >"$temp_directory/gateway.stdout" 2>>"$temp_directory/gateway.log" &
  # shellcheck disable=SC2034
  gateway_pid=$!
  read -r _ _ gateway_url <"$temp_directory/gateway.stdout"
}

# provision_credentials WORKSPACE/AGENT/ACCESS...: provisions a token for each principal, and
# prints a JSON credentials file in the conformance suites' format. ACCESS is `full` or `read`.
provision_credentials() {
  local principal workspace agent access enrollment_file separator=
  local -A scope_sets=([full]=release-a-full [read]=read-only)
  printf '{"url": "%s", "principals": [' "$gateway_url"
  for principal in "$@"; do
    IFS=/ read -r workspace agent access <<<"$principal"
    enrollment_file=$temp_directory/.agent-bridge/enrollments/$workspace-$agent.json
    run_isolated "${backend_env[@]}" "$executable" owner provision --workspace "$workspace" \
      --identity "$agent" --scope-set "${scope_sets[$access]}" --gateway-url "$gateway_url" \
      --enrollment-file "$enrollment_file" >/dev/null
    printf '%s\n{"workspace": "%s", "agent": "%s", "access": "%s", "token": "%s"}' \
      "$separator" "$workspace" "$agent" "$access" \
      "$(sed -n 's/.*"token": "\(.*\)".*/\1/p' "$enrollment_file")"
    separator=,
  done
  echo ']}'
}
