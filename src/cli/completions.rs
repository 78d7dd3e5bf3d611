//! `completions`.

use crate::failure::Outcome;
use crate::output;
use clap::{Args, Command};
use clap_complete::Shell;

#[derive(Args)]
pub struct Completions {
    /// The shell that is to read the script
    #[arg(value_enum, ignore_case = true)]
    shell: Shell,
}

impl Completions {
    pub fn run(self, mut program: Command) -> Outcome {
        // The generator would panic at a closed pipe.
        let mut script: Vec<u8> = Vec::new();
        clap_complete::generate(self.shell, &mut program, "objring", &mut script);
        output::print(&String::from_utf8_lossy(&script))
    }
}
