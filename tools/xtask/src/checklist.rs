//! Jobs to run under an emulator, as a shell script that says of each whether it passed.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

/// A minute more than [`PRELUDE`] gives a check. After that, the emulator itself hangs.
const SILENCE: Duration = Duration::from_secs(960);

/// `check NAME TEXT COMMAND…` passes if the command succeeds and prints that text.
const PRELUDE: &str = r#"
check() {
    name=$1 text=$2 start=$(date +%s) folder=$(mktemp -d)
    shift 2
    if (cd "$folder" && timeout -k 5 900 "$@") </dev/null >"$folder.log" 2>&1 &&
        grep -q -e "$text" "$folder.log"; then
        echo "passed  $name ($(($(date +%s) - start)) s)"
    else
        echo "FAILED  $name"
        tail -n 40 "$folder.log" | sed 's/^/    /'
    fi
    rm -rf "$folder" "$folder.log"
}
"#;

pub struct Checklist {
    prefix: PathBuf,
    /// Where the programs are to be compiled to.
    folder: PathBuf,
    /// Only checks whose name contains one of these are kept, unless there are none.
    filters: Vec<String>,
    programs: BTreeSet<String>,
    lines: Vec<String>,
}

impl Checklist {
    pub fn new(prefix: &Path, folder: &Path, filters: Vec<String>) -> Self {
        let (prefix, folder) = (prefix.into(), folder.into());
        Self { prefix, folder, filters, programs: BTreeSet::new(), lines: Vec::new() }
    }

    /// A job that must print `text`. `words` are a program of `tests/c` and its arguments.
    pub fn job(&mut self, name: &str, options: &str, words: &str, text: &str) {
        let (program, arguments) = words.split_once(' ').unwrap_or((words, ""));
        let (mpirun, file) =
            (quote(self.prefix.join("bin/mpirun")), quote(self.folder.join(program)));
        if self.add(
            &format!("{name}: {words}"),
            text,
            &format!("{mpirun} {options} {file} {arguments}"),
        ) {
            self.programs.insert(program.into());
        }
    }

    /// The conformance kit on a shipped plugin, such as `btl_ofi`.
    pub fn kit(&mut self, name: &str, plugin: &str, options: &str) {
        let file = quote(self.prefix.join(format!("lib/mortise/mca_{plugin}.so")));
        let mortise = quote(self.prefix.join("bin/mortise"));
        let command = format!("{mortise} check {file} --timeout 300 {options}");
        self.add(&format!("{name}: the kit on {plugin}"), " passed", &command);
    }

    fn add(&mut self, name: &str, text: &str, command: &str) -> bool {
        let is_wanted = self.filters.is_empty() || self.filters.iter().any(|it| name.contains(it));
        if is_wanted {
            self.lines.push(format!("check {} {} {command}\n", quote(name), quote(text)));
        }
        is_wanted
    }

    /// Compiles the jobs' programs, each with a command that `compiler` makes.
    pub fn compile(&self, root: &Path, compiler: impl Fn() -> Command) -> Result<()> {
        std::fs::create_dir_all(&self.folder)?;
        self.programs.iter().try_for_each(|program| {
            let mut cc = compiler();
            cc.args(["-O1", "-pthread", "-rdynamic"])
                .arg(root.join(format!("tests/c/{program}.c")));
            crate::workspace::execute(cc.args(["-lm", "-o"]).arg(self.folder.join(program)))
        })
    }

    pub fn script(&self) -> String {
        PRELUDE.to_owned() + &self.lines.concat()
    }

    /// Runs a command that runs the script, and fails unless every check has passed.
    pub fn judge(&self, command: &mut Command) -> Result<()> {
        ensure!(!self.lines.is_empty(), "no check has such a name");
        let started = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn();
        let mut child =
            started.with_context(|| format!("cannot run {:?}", command.get_program()))?;
        let output = BufReader::new(child.stdout.take().context("it has no output")?);
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || output.split(b'\n').all(|line| sender.send(line).is_ok()));
        let mut passed = 0;
        loop {
            let line = match lines.recv_timeout(SILENCE) {
                Ok(line) => line?,
                Err(RecvTimeoutError::Disconnected) => break,
                Err(RecvTimeoutError::Timeout) => {
                    child.kill()?;
                    child.wait()?;
                    bail!(
                        "stopped {:?}, which printed nothing for {SILENCE:?}; {passed} of {} checks had passed",
                        command.get_program(),
                        self.lines.len()
                    );
                }
            };
            println!("{}", String::from_utf8_lossy(&line).trim_end());
            passed += usize::from(line.starts_with(b"passed  "));
        }
        child.wait()?;
        ensure!(passed == self.lines.len(), "only {passed} of {} checks passed", self.lines.len());
        println!("All {passed} checks passed");
        Ok(())
    }
}

/// One word for the shell.
pub fn quote(word: impl AsRef<Path>) -> String {
    format!("'{}'", word.as_ref().to_string_lossy().replace('\'', r"'\''"))
}
