//! The job's output: tagging it, copying it to files, and writing it without ever blocking, so that
//! signals and time limits work while a reader stalls.

use std::collections::{HashMap, VecDeque};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::BorrowedFd;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use rustix::fs::FileType;
use rustix::io::Errno;

use crate::error::{Context, Error, Result};
use crate::options::{Files, Output, Tag};
use crate::protocol::Stream;
use crate::sys;
use crate::sys::poller::{self, Interest};

pub struct Console {
    options: Output,
    job: String,
    /// One queue for both streams, which are often the same pipe.
    queue: VecDeque<(Stream, VecDeque<u8>)>,
    backlog: usize,
    captured: [Vec<u8>; 2],
    files: HashMap<(usize, Stream), File>,
    /// For each stream, the rank whose line is still open.
    open_line: [Option<usize>; 2],
    never_blocks: [bool; 2],
    broken: [bool; 2],
    failure: Option<Error>,
}

fn descriptor(stream: Stream) -> BorrowedFd<'static> {
    match stream {
        Stream::Stdout => rustix::stdio::stdout(),
        Stream::Stderr => rustix::stdio::stderr(),
    }
}

/// Whether the stream goes to a regular file or to `/dev/null`, which take a write of any length.
fn never_blocks(stream: Stream) -> bool {
    rustix::fs::fstat(descriptor(stream)).is_ok_and(|file| {
        match FileType::from_raw_mode(file.st_mode) {
            FileType::CharacterDevice => file.st_rdev == rustix::fs::makedev(1, 3),
            other => other.is_file(),
        }
    })
}

impl Console {
    pub fn new(options: &Output, job: &str) -> Self {
        let mut console = Self {
            options: options.clone(),
            job: job.into(),
            queue: VecDeque::new(),
            backlog: 0,
            captured: Default::default(),
            files: HashMap::new(),
            open_line: [None; 2],
            never_blocks: [Stream::Stdout, Stream::Stderr].map(never_blocks),
            broken: [false; 2],
            failure: None,
        };
        if options.xml {
            console.push(Stream::Stdout, b"<mpirun>\n".into());
        }
        console
    }

    /// Makes the output files, so that a bad path is found before any rank starts.
    pub fn create_files(&mut self, ranks: usize) -> Result<()> {
        let Some(files) = &self.options.files else { return Ok(()) };
        sys::allow_descriptors(256 + 10 * ranks);
        for (rank, stream) in (0..ranks).flat_map(|r| [(r, Stream::Stdout), (r, Stream::Stderr)]) {
            let (job, name) = (&self.job, stream.name());
            let path = match files {
                Files::Folder(folder) => folder.join(format!("{job}/rank.{rank}/{name}")),
                Files::Stem(stem) => {
                    let mut path = stem.clone().into_os_string();
                    path.push(format!(".{job}.{rank}.{}", &name[3..]));
                    PathBuf::from(path)
                }
            };
            let file = (path.parent().map_or(Ok(()), fs::create_dir_all))
                .and_then(|()| File::create(&path))
                .doing(format_args!("create `{}`", path.display()))?;
            self.files.insert((rank, stream), file);
        }
        Ok(())
    }

    /// Prints a message of our own.
    pub fn print_message(&mut self, text: &str) {
        self.end_line(Stream::Stderr);
        self.push(Stream::Stderr, format!("{text}\n").into());
    }

    pub fn rank_output(
        &mut self,
        rank: usize,
        node: &str,
        pid: i32,
        stream: Stream,
        bytes: Vec<u8>,
    ) {
        if let Some(file) = self.files.get_mut(&(rank, stream)) {
            if let Err(error) =
                file.write_all(&bytes).doing(format_args!("save rank {rank}'s output"))
            {
                self.failure.get_or_insert(error);
            }
            if self.options.no_copy {
                return;
            }
        }
        let time = self.options.timestamp.then(sys::timestamp);
        if self.options.xml {
            return self.push(Stream::Stdout, xml(rank, stream, time, &bytes).into());
        }
        let tag = self.options.tag.map(|tag| match tag {
            Tag::Rank => format!("[1,{rank}]"),
            Tag::Detailed => format!("[1,{rank}][{node}:{pid}]"),
            Tag::FullName => format!("[{},{rank}]", self.job),
        });
        let open_line = (bytes.last() != Some(&b'\n')).then_some(rank);
        if time.is_none() && tag.is_none() {
            self.push(stream, bytes);
        } else {
            let time = time.map(|time| format!("[{time}]")).unwrap_or_default();
            let prefix = format!("{time}{}<{}>: ", tag.unwrap_or_default(), stream.name());
            let continues = self.open_line[stream as usize] == Some(rank);
            if !continues {
                self.end_line(stream);
            }
            let mut tagged = Vec::new();
            for (index, line) in bytes.split_inclusive(|&byte| byte == b'\n').enumerate() {
                if index > 0 || !continues {
                    tagged.extend(prefix.as_bytes());
                }
                tagged.extend(line);
            }
            self.push(stream, tagged);
        }
        self.open_line[stream as usize] = open_line;
    }

    /// No rank will print again.
    pub fn close(&mut self) {
        if self.options.xml {
            self.push(Stream::Stdout, b"</mpirun>\n".into());
        }
    }

    fn end_line(&mut self, stream: Stream) {
        if self.open_line[stream as usize].take().is_some() {
            self.push(stream, b"\n".into());
        }
    }

    fn push(&mut self, stream: Stream, bytes: Vec<u8>) {
        if self.options.capture {
            self.captured[stream as usize].extend(bytes);
        } else if !self.broken[stream as usize] {
            self.backlog += bytes.len();
            self.queue.push_back((stream, bytes.into()));
        }
    }

    pub fn backlog(&self) -> usize {
        self.backlog
    }

    pub fn interest(&self) -> Interest<'static> {
        self.queue.front().map(|(stream, _)| (descriptor(*stream), PollFlags::OUT))
    }

    /// Writes as much as can be written at once.
    ///
    /// The descriptors are shared with other processes, so we may not make them nonblocking. But a
    /// pipe that polls as writable takes `PIPE_BUF` bytes without waiting.
    pub fn write_some(&mut self) {
        while !self.queue.is_empty() && poller::wait([self.interest()], Some(Instant::now()))[0] {
            let (stream, bytes) = &mut self.queue[0];
            let (stream, fd, mut piece) = (*stream, descriptor(*stream), bytes.as_slices().0);
            if piece.len() > libc::PIPE_BUF && !self.never_blocks[stream as usize] {
                // Others may write there too, as the parent of a spawned job does.
                let line_end = sys::end_of_last_line(&piece[..libc::PIPE_BUF]);
                piece = &piece[..line_end.unwrap_or(libc::PIPE_BUF)];
            }
            match rustix::io::write(fd, piece) {
                Ok(count) => {
                    bytes.drain(..count);
                    self.backlog -= count;
                    self.queue.pop_front_if(|(_, bytes)| bytes.is_empty());
                }
                Err(Errno::AGAIN | Errno::INTR) => return,
                Err(cause) => self.give_up(stream, cause),
            }
        }
    }

    fn give_up(&mut self, stream: Stream, cause: Errno) {
        let status = if cause == Errno::PIPE { 128 + libc::SIGPIPE as u8 } else { 1 };
        let error = Error::new(format!("cannot write the job's {}", stream.name()));
        self.failure.get_or_insert(error.because(io::Error::from(cause)).with_status(status));
        self.broken[stream as usize] = true;
        self.discard(stream);
    }

    fn discard(&mut self, stream: Stream) {
        self.queue.retain(|(other, _)| *other != stream);
        self.backlog = self.queue.iter().map(|(_, bytes)| bytes.len()).sum();
    }

    /// Writes everything, and says so, unless the reader takes nothing for `timeout`.
    pub fn write_all(&mut self, timeout: Option<Duration>) -> bool {
        let mut deadline = None;
        loop {
            let before = self.backlog;
            self.write_some();
            if deadline.is_none() || self.backlog < before {
                deadline = timeout.map(|timeout| Instant::now() + timeout);
            }
            if self.queue.is_empty() {
                return true;
            }
            poller::wait([self.interest()], deadline);
            if poller::has_passed(deadline) {
                [Stream::Stdout, Stream::Stderr]
                    .into_iter()
                    .for_each(|stream| self.discard(stream));
                return false;
            }
        }
    }

    pub fn take_failure(&mut self) -> Option<Error> {
        self.failure.take()
    }

    pub fn into_captured(self) -> [Vec<u8>; 2] {
        self.captured
    }
}

/// An element for each line.
fn xml(rank: usize, stream: Stream, time: Option<String>, bytes: &[u8]) -> String {
    let name = stream.name();
    let time = time.map(|time| format!(" timestamp=\"{time}\"")).unwrap_or_default();
    let mut xml = String::new();
    for line in String::from_utf8_lossy(bytes).split_inclusive('\n') {
        xml += &format!("<{name} rank=\"{rank}\"{time}>");
        for character in line.chars() {
            match character {
                '&' => xml += "&amp;",
                '<' => xml += "&lt;",
                '>' => xml += "&gt;",
                '\n' | '\r' | '\t' => xml += &format!("&#{:03};", u32::from(character)),
                // XML cannot hold these, even as numbers.
                '\0'..' ' | '\u{fffe}' | '\u{ffff}' => xml.push(char::REPLACEMENT_CHARACTER),
                _ => xml.push(character),
            }
        }
        xml += &format!("</{name}>\n");
    }
    xml
}
