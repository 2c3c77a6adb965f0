//! The command line. Each subcommand is a module with its `Arguments` and a `run` function.

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::stdio;

/// A forwarding box that does not trust its network card
///
/// This command carries the bootable image. Try it in QEMU with `ringfence run`, then put it on a
/// server with `ringfence flash` or `ringfence pxe`. In place of a file's name, - means standard
/// input or output.
#[derive(Parser)]
#[command(name = "ringfence", bin_name = "ringfence", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Boot the box in QEMU and show its counters, with test traffic, a capture, taps or real ports
    Run(crate::run::Arguments),
    /// Write a disk image that boots on BIOS and UEFI
    Image(crate::image::Arguments),
    /// Write that disk to a USB stick, and read it back
    Flash(crate::flash::Arguments),
    /// Write a folder for booting over the network, with settings for dnsmasq
    Pxe(crate::pxe::Arguments),
    /// Say from a DMAR or an IVRS table whether its machine will do, and what would be weakened
    Iommu(crate::iommu::Arguments),
    /// As `iommu`, for a DMAR table alone
    Dmar(crate::dmar::Arguments),
    /// Validate a configuration, and print what it means
    Check(crate::check::Arguments),
    /// Compile a configuration's lists of addresses, for a boot loader of your own
    Sets(crate::sets::Arguments),
    /// Write an operator's private key to a file, and print its public half
    Key(crate::key::Arguments),
    /// Replace the rules and sets of running boxes, until they restart
    Apply(crate::remote::apply::Arguments),
    /// Stream a running box's frames, or those that it drops, as pcapng
    Capture(crate::remote::capture::Arguments),
    /// Run the console's commands on a box over the network
    Console(crate::remote::console::Arguments),
    /// Prepare a drive for the flight recorder, or read what it holds as pcapng
    #[command(subcommand)]
    Recording(crate::recording::Command),
    /// Print a completion script for a shell
    Completions {
        /// The shell that will read the script
        shell: clap_complete::Shell,
    },
}

impl Command {
    fn run(self) -> Result<()> {
        match self {
            Self::Run(arguments) => crate::run::run(arguments),
            Self::Image(arguments) => crate::image::run(arguments),
            Self::Flash(arguments) => crate::flash::run(arguments),
            Self::Pxe(arguments) => crate::pxe::run(arguments),
            Self::Iommu(arguments) => crate::iommu::run(arguments),
            Self::Dmar(arguments) => crate::dmar::run(arguments),
            Self::Check(arguments) => crate::check::run(arguments),
            Self::Sets(arguments) => crate::sets::run(arguments),
            Self::Key(arguments) => crate::key::run(arguments),
            Self::Apply(arguments) => crate::remote::apply::run(arguments),
            Self::Capture(arguments) => crate::remote::capture::run(arguments),
            Self::Console(arguments) => crate::remote::console::run(arguments),
            Self::Recording(command) => command.run(),
            Self::Completions { shell } => print_completions(shell),
        }
    }
}

/// Runs the `ringfence` command on this process's arguments.
pub fn main() -> ExitCode {
    let outcome = match Cli::try_parse() {
        Ok(cli) => cli.command.run(),
        Err(mistake) if mistake.use_stderr() => mistake.exit(),
        Err(help) => help.print().map_err(stdio::output_error),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if stdio::is_closed_output(&error) => ExitCode::FAILURE,
        Err(error) => {
            stdio::note(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn print_completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "ringfence", &mut script);
    stdio::print(script)
}
