//! `agent-bridge-mcp` is an alias for `agent-bridge mcp`.

mod alias;

fn main() -> std::process::ExitCode {
    alias::exec_subcommand("mcp")
}
