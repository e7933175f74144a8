//! The commands `completions` and `manual`.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use anyhow::anyhow;
use clap::{CommandFactory, Subcommand};
use clap_complete::Shell;

/// To be flattened into a program's commands.
#[derive(Subcommand)]
pub enum Help {
    /// Print the script that lets a shell complete this program's commands
    Completions {
        /// The shell
        shell: Shell,
    },
    /// Write a manual page for each command
    Manual {
        /// Where to write them, such as ~/.local/share/man/man1
        folder: PathBuf,
    },
}

impl Help {
    /// Describes the program that takes these `Arguments`.
    pub fn run<Arguments: CommandFactory>(self, out: &mut dyn Write) -> anyhow::Result<()> {
        let mut program = Arguments::command();
        let name = program.get_name().to_owned();
        match self {
            Self::Completions { shell } => {
                // The generator panics if it cannot write, as to a closed pipe.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut program, &name, &mut script);
                // For bash it spells a hyphen in the program's name in two ways, and so finds no subcommand.
                let (wrong, right) = (name.replace('-', "__subcmd__"), name.replace('-', "__"));
                Ok(out.write_all(String::from_utf8(script)?.replace(&wrong, &right).as_bytes())?)
            }
            Self::Manual { folder } => {
                let written = fs::create_dir_all(&folder).and_then(|()| clap_mangen::generate_to(program, &folder));
                written.map_err(|error| anyhow!("{}: {error}", folder.display()))?;
                Ok(writeln!(out, "Wrote {name}.1 and a page for each command to {}.", folder.display())?)
            }
        }
    }
}
