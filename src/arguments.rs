//! Parses the command line.
//!
//! If a flag is repeated, its last value is used. A boolean flag may be followed by `true` or
//! `false`.

use std::error::Error;
use std::ffi::OsString;
use std::io::IsTerminal;

use anyhow::{Result, anyhow};
use bridge_model::List;
use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, ArgAction, CommandFactory, FromArgMatches, Parser};
use serde::de::DeserializeOwned;
use serde::de::value::{Error as NameError, StrDeserializer};

use crate::commands::{self, Command};
use crate::{help, output};

/// A durable mailbox and work queue for AI agents.
#[derive(Parser)]
#[command(
    name = "agent-bridge",
    version,
    args_override_self = true,
    after_help = "\
Examples:
  agent-bridge demo
  agent-bridge send --source lead --target worker 'Run the tests'
  agent-bridge read
  agent-bridge claim --as worker --wait-ms 60000
  agent-bridge ack --as worker DELIVERY_ID LEASE_TOKEN

`agent-bridge COMMAND --help` lists a command's flags. A message or delivery id
can be shortened to its first or last 6 or more characters."
)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print a summary if no message was received
    #[arg(long, global = true, help_heading = "Output")]
    json: bool,
    /// The output format: json or table [default: json]
    #[arg(long, global = true, value_parser = parse_variant::<output::Format>, help_heading = "Output")]
    format: Option<output::Format>,
}

/// Returns `None` if `arguments` request the help or the version, after printing it.
pub fn parse_command(arguments: &[OsString]) -> Result<Option<Command>> {
    if let Some(command) = commands::parse_host_command(arguments) {
        return Ok(Some(command));
    }
    let normalized = join_boolean_values(arguments);
    // Boolean flags accept a value only if an argument ends in `=true` or `=false`. Otherwise the
    // help would show a value for every boolean flag.
    let has_boolean_value = normalized.iter().filter_map(|text| text.to_str()).any(|text| {
        text.starts_with("--") && (text.ends_with("=true") || text.ends_with("=false"))
    });
    let build_parser =
        || if has_boolean_value { allow_boolean_values(Cli::command()) } else { Cli::command() };
    let matches = build_parser().try_get_matches_from(&normalized);
    let error = match matches.and_then(|mut matches| Cli::from_arg_matches_mut(&mut matches)) {
        Ok(cli) => {
            if let Some(format) = cli.format.or(cli.json.then_some(output::Format::Json)) {
                output::FORMAT.get_or_init(|| format);
            }
            return Ok(Some(cli.command));
        }
        Err(error) if is_help(&error) => {
            let parser = help::arrange_help(build_parser());
            parser.try_get_matches_from(&normalized).err().unwrap_or(error)
        }
        Err(error) => error,
    };
    let help = match error.kind() {
        ErrorKind::DisplayVersion => format!("{}\n", env!("CARGO_PKG_VERSION")),
        ErrorKind::DisplayHelp => {
            reject_accidental_help(&normalized).map(|()| error.to_string())?
        }
        ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand if arguments.len() == 1 => {
            error.to_string()
        }
        _ => return Err(UsageError::from(error).into()),
    };
    let help = if std::io::stdout().is_terminal() { help::wrap_help(&help) } else { help };
    output::write_stdout(&help).map(|()| None)
}

/// Printing the help exits 0, which a script takes to mean that its message was sent or approved.
/// So this fails if the request for help may have come from a message's text.
fn reject_accidental_help(arguments: &[OsString]) -> Result<()> {
    let list_arguments = || arguments.iter().skip(1).filter_map(|argument| argument.to_str());
    let reason = if list_arguments()
        .any(|argument| argument == "--choice" || argument.starts_with("--choice="))
    {
        "-h and --help cannot be combined with --choice"
    } else if !list_arguments().any(|argument| matches!(argument, "-h" | "--help" | "help")) {
        "an argument that starts with -h is not a flag"
    } else {
        return Ok(());
    };
    let message = format!("{reason}; put -- before text that starts with a hyphen");
    Err(UsageError { kind: ErrorKind::UnknownArgument, argument: None, message }.into())
}

fn is_help(error: &clap::Error) -> bool {
    use ErrorKind::{DisplayHelp, DisplayHelpOnMissingArgumentOrSubcommand};
    matches!(error.kind(), DisplayHelp | DisplayHelpOnMissingArgumentOrSubcommand)
}

/// A command line that does not parse.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct UsageError {
    pub kind: ErrorKind,
    /// The rejected argument, or the usage of the flag that has a rejected value: `--db <DIR>`.
    pub argument: Option<String>,
    message: String,
}

impl From<clap::Error> for UsageError {
    fn from(error: clap::Error) -> Self {
        let argument = error.get(ContextKind::InvalidArg).map(ToString::to_string);
        let message = match (&argument, error.source()) {
            // The value is omitted, because it may be long or secret.
            (Some(flag), Some(reason)) => format!("{flag}: {reason}"),
            _ => error.to_string().trim_start_matches("error: ").trim_end().into(),
        };
        Self { kind: error.kind(), argument, message }
    }
}

/// Rewrites `--flag true` as `--flag=true`, which is equivalent for a flag that is not boolean.
fn join_boolean_values(arguments: &[OsString]) -> Vec<OsString> {
    let mut joined: Vec<OsString> = Vec::with_capacity(arguments.len());
    let flags_end = arguments.iter().position(|text| text == "--").unwrap_or(arguments.len());
    let is_bare_flag = |text: &str| text.starts_with("--") && !text.contains('=');
    for argument in &arguments[..flags_end] {
        let flag = joined.last_mut().filter(|last| last.to_str().is_some_and(is_bare_flag));
        match flag.filter(|_| argument == "true" || argument == "false") {
            Some(flag) => flag.extend(["=".as_ref(), argument.as_os_str()]),
            None => joined.push(argument.clone()),
        }
    }
    joined.extend_from_slice(&arguments[flags_end..]);
    joined
}

fn allow_boolean_values(command: clap::Command) -> clap::Command {
    let allow_value = |flag: Arg| match flag.get_action() {
        ArgAction::SetTrue => flag
            .action(ArgAction::Set)
            .num_args(0..=1)
            .require_equals(true)
            .default_value("false")
            .default_missing_value("true"),
        _ => flag,
    };
    command.mut_args(allow_value).mut_subcommands(allow_boolean_values)
}

/// Parses an enum variant from its JSON name.
pub fn parse_variant<T: DeserializeOwned>(name: &str) -> Result<T, NameError> {
    T::deserialize(StrDeserializer::new(name.trim()))
}

/// Converts the `values` of `flag` to a bounded list, or returns an error that names `flag`.
pub fn to_list<T: PartialEq, const MAX: usize>(flag: &str, values: Vec<T>) -> Result<List<T, MAX>> {
    values.try_into().map_err(|reason| anyhow!("{flag}: {reason}"))
}
