//! The `lanternfish` command.
// The comments on arguments are help text, not Markdown.
#![allow(rustdoc::bare_urls, rustdoc::broken_intra_doc_links)]

mod api;
mod bench;
mod check;
mod cluster;
mod peer;
mod serve;
mod sim;
mod status;
mod web;
mod webhooks;

use std::path::Path;
use std::process::ExitCode;

use clap::error::ContextKind;
use clap::{Parser, Subcommand};

/// A game relay and signaling server for Neon and Signal Fish clients.
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    serve: serve::Args,
}

#[derive(Subcommand)]
enum Command {
    /// Run the server (the default)
    Serve(serve::Args),
    /// Host a Neon session, and talk through standard input and output
    Host(peer::HostArgs),
    /// Join a Neon session, and talk through standard input and output
    Join(peer::JoinArgs),
    /// Play a short game against a server over each transport, and say what is broken
    Check(check::Args),
    /// Put a load on your server, and report its throughput, loss and delay
    Bench(bench::Args),
    /// Test the whole protocol offline, on a simulated network that misbehaves
    Sim(sim::Args),
}

fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(help) if !help.use_stderr() => help.exit(),
        Err(error) => return fail(&explain(&error), 2),
    };
    let outcome = match cli.command.unwrap_or(Command::Serve(cli.serve)) {
        Command::Serve(args) => serve::run(&args),
        Command::Host(args) => peer::host(args),
        Command::Join(args) => peer::join(args),
        Command::Check(args) => check::run(&args),
        Command::Bench(args) => bench::run(&args),
        Command::Sim(args) => sim::run(&args),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => fail(&format!("error: {error:#}"), 1),
    }
}

/// clap's message without the usage. To clap, the file in `lanternfish -c FILE` is a subcommand.
fn explain(error: &clap::Error) -> String {
    if let Some(word) = error.get(ContextKind::InvalidSubcommand)
        && Path::new(&word.to_string()).is_file()
    {
        return format!("error: to read settings from a file, give --config {word}");
    }
    let text = error.to_string();
    let is_advice = |line: &str| line.starts_with("Usage:") || line.starts_with("For more");
    let lines = text.lines().take_while(|line| !is_advice(line));
    lines.collect::<Vec<_>>().join(" ")
}

/// Says why on one line, which is all that a supervisor's status shows.
fn fail(message: &str, code: u8) -> ExitCode {
    let words: Vec<&str> = message.split_whitespace().collect();
    eprintln!("{}", words.join(" "));
    code.into()
}
