//! `agent-bridge-gateway` is an alias for `agent-bridge serve`.

mod alias;

fn main() -> std::process::ExitCode {
    alias::exec_subcommand("serve")
}
