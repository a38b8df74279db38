//! Runs the shell examples of the documentation.

use std::path::Path;
use std::process::Command;

use super::{EXECUTABLE, Home};

/// Concatenates the `sh` code blocks of `markdown`.
pub fn extract_shell_blocks(markdown: &str) -> String {
    markdown.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect()
}

impl Home {
    /// Builds a `bash` command that runs `script` with the executables under test first on `PATH`.
    pub fn build_bash_command(&self, bash_flags: &str, script: &str) -> Command {
        let directory = Path::new(EXECUTABLE).parent().unwrap();
        let path = format!("{}:{}", directory.display(), std::env::var("PATH").unwrap());
        let mut bash = self.build_program("bash", bash_flags);
        bash.arg("-c").arg(script).env("PATH", path);
        bash
    }
}
