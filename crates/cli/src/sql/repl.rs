//! The prompt: line editing, history, and errors that do not end the session.

use std::io::stdin;
use std::path::{Path, PathBuf};

use anyhow::Result;
use nix::sys::termios::{SetArg, tcgetattr, tcsetattr};
use rustyline::error::ReadlineError;
use rustyline::history::{FileHistory, History};
use rustyline::{Behavior, Config, DefaultEditor};

use super::Session;
use super::script::{Grammar, Script};
use crate::interrupts::Interrupted;
use crate::terminal::{ClosedPipe, note, printable};

const HISTORY_MAX: usize = 1000;
const HELP: &str = "End a statement with ';'. USE name; changes the database. \
                    Ctrl-C stops a query, and Ctrl-D leaves.";
const BRACKETED_PASTE_OFF: &str = "\x1b[?2004l";

pub async fn run(mut session: Session, mut file: Option<PathBuf>) -> Result<()> {
    let mut history = FileHistory::with_config(&config()?);
    with_file(&mut file, |path| if path.exists() { history.load(path) } else { Ok(()) });
    let terminal_mode = tcgetattr(stdin())?;
    note(format!("Connected to {}. {HELP}", session.client.endpoint()));
    loop {
        let (prompt, grammar) = (format!("{}> ", printable(&session.database)), session.grammar());
        let reading = tokio::task::spawn_blocking(move || edit(history, &prompt, grammar));
        let Some(edited) = session.interrupts.until_terminated(reading).await else {
            // The editor is still reading, so it cannot put the terminal back.
            tcsetattr(stdin(), SetArg::TCSANOW, &terminal_mode)?;
            note(BRACKETED_PASTE_OFF);
            return Err(Interrupted::Terminate.into());
        };
        let entry;
        (entry, history) = edited??;
        let Some(entry) = entry else { return Ok(()) };
        if grammar == Grammar::Athena || !may_hold_secrets(&entry) {
            history.add(entry.trim())?;
            with_file(&mut file, |path| history.append(path));
        }
        if let Err(error) = session.run_script(&entry).await {
            match error.downcast_ref() {
                Some(Interrupted::CtrlC) => {}
                None if !error.is::<ClosedPipe>() => note(format!("error: {error:#}")),
                _ => return Err(error),
            }
        }
    }
}

fn may_hold_secrets(entry: &str) -> bool {
    let entry = entry.to_ascii_lowercase();
    ["password", "credentials", "secret_access_key", "symmetric_key"]
        .iter()
        .any(|word| entry.contains(word))
}

fn config() -> Result<Config> {
    Ok(Config::builder().max_history_size(HISTORY_MAX)?.behavior(Behavior::PreferTerm).build())
}

/// An editor takes SIGINT for itself while it lives, so each entry gets its own.
fn edit(
    history: FileHistory,
    prompt: &str,
    grammar: Grammar,
) -> Result<(Option<String>, FileHistory)> {
    let mut editor = DefaultEditor::with_history(config()?, history)?;
    Ok((read(&mut editor, prompt, grammar)?, std::mem::take(editor.history_mut())))
}

/// Reads lines until they end a statement. `None` when the user leaves.
fn read(editor: &mut DefaultEditor, prompt: &str, grammar: Grammar) -> Result<Option<String>> {
    let continuation = format!("{:>1$}", "-> ", prompt.chars().count());
    let mut entry = String::new();
    loop {
        match editor.readline(if entry.is_empty() { prompt } else { &continuation }) {
            Ok(line) => entry += &(line + "\n"),
            Err(ReadlineError::Interrupted) => entry.clear(),
            Err(ReadlineError::Eof) => return Ok(None),
            Err(error) => return Err(error.into()),
        }
        match entry.trim().trim_end_matches(';').to_ascii_lowercase().as_str() {
            "exit" | "quit" | "\\q" => return Ok(None),
            "help" | "\\?" => note(HELP),
            "" => {}
            _ if Script::split(&entry, grammar).is_complete => return Ok(Some(entry)),
            _ => continue,
        }
        entry.clear();
    }
}

/// A history file that cannot be used is reported once, and the session goes on without it.
fn with_file(file: &mut Option<PathBuf>, step: impl FnOnce(&Path) -> rustyline::Result<()>) {
    if let Some(path) = file
        && let Err(error) = step(path)
    {
        note(format!("warning: cannot keep the history in {}: {error}", path.display()));
        *file = None;
    }
}
