//! The terminal. It shows what the process of rank 0 has to say. A reader that has gone away is no error,
//! but any other failure of standard output is.

use std::collections::BTreeSet;
use std::fmt::{Debug, Display};
use std::io::{self, IsTerminal, Write};
use std::sync::{LazyLock, Mutex, OnceLock};
use std::thread;
use std::time::Duration;

use halogrid::process::{self, Listener};
use halogrid::{Cause, Comm, Error, Launch, Result};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use tracing::field::{Field, Visit};
use tracing::{Event, Level};

/// A run that ends sooner shows no progress.
const QUIET_TIME: Duration = Duration::from_secs(1);

static PROGRESS: LazyLock<ProgressBar> = LazyLock::new(ProgressBar::hidden);

/// Why the first write to standard output that failed did so.
static OUTPUT_FAILURE: OnceLock<io::Error> = OnceLock::new();

pub(crate) fn open() {
    if !Launch::holds_root() {
        return;
    }
    let shows_progress = io::stderr().is_terminal();
    let listener = Listener(if shows_progress { Level::TRACE } else { Level::WARN }, show);
    tracing::subscriber::set_global_default(listener).ok();
    if let (true, Ok(style)) =
        (shows_progress, ProgressStyle::with_template("{spinner} {elapsed:>3}  {prefix}{wide_msg}"))
    {
        PROGRESS.set_style(style);
        thread::spawn(|| {
            thread::sleep(QUIET_TIME);
            PROGRESS.set_draw_target(ProgressDrawTarget::stderr());
            PROGRESS.enable_steady_tick(Duration::from_millis(100));
        });
    }
}

pub(crate) fn close() {
    PROGRESS.finish_and_clear();
}

/// Prints a line on standard output.
pub fn say(comm: &Comm, text: impl Display) {
    comm.on_root(|| note_output(print_on(io::stdout(), text)));
}

/// Remembers a failed write to standard output. The work goes on, as its files may still be written.
pub(crate) fn note_output(written: io::Result<()>) {
    if let Err(error) = written
        && error.kind() != io::ErrorKind::BrokenPipe
    {
        OUTPUT_FAILURE.set(error).ok();
    }
}

/// Fails if something that was said has been lost.
pub(crate) fn ensure_output_written() -> Result<()> {
    let Some(error) = OUTPUT_FAILURE.get() else { return Ok(()) };
    Err(Cause::Storage
        .error(format!("standard output cannot be written: {error}; free some space, or send it elsewhere")))
}

/// Names what the program does now.
pub fn stage(name: &'static str) {
    tracing::debug!(stage = name);
    process::set_stage(name);
    PROGRESS.set_message(name);
}

/// Shows how far a long run has come, before its stage. Returns whether a terminal shows it.
pub fn progress(text: &str) -> bool {
    PROGRESS.set_prefix(format!("{text}; "));
    io::stderr().is_terminal()
}

pub(crate) fn fail(error: &Error) {
    print_on(io::stderr(), format!("error: {error}")).ok();
}

fn print_on(mut stream: impl Write, text: impl Display) -> io::Result<()> {
    PROGRESS.suspend(|| stream.write_all(format!("{text}\n").as_bytes()).and_then(|()| stream.flush()))
}

#[derive(Default)]
struct Fields {
    message: String,
    iteration: u64,
    residual: Option<f64>,
}

impl Visit for Fields {
    fn record_u64(&mut self, field: &Field, value: u64) {
        if field.name() == "iteration" {
            self.iteration = value;
        }
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        if field.name() == "residual" {
            self.residual = Some(value);
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        if field.name() == "message" {
            self.message = format!("{value:?}");
        }
    }
}

/// Follows the solver's iterations, and prints each of the libraries' warnings once.
fn show(event: &Event) {
    static WARNINGS: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let mut fields = Fields::default();
    event.record(&mut fields);
    let Fields { message, iteration, residual } = fields;
    if let Some(residual) = residual {
        PROGRESS.set_message(format!("solving: iteration {iteration}, residual {residual:.1e}"));
    } else if *event.metadata().level() <= Level::WARN
        && WARNINGS.lock().is_ok_and(|mut seen| seen.insert(message.clone()))
    {
        print_on(io::stderr(), format!("warning: {message}")).ok();
    }
}
