//! The host's side of a file: its name and hints, and choosing its components.

use std::cell::Cell;
use std::rc::Rc;

use mortise_abi::coll::TeamRef;
use mortise_abi::io::fbtl::FbtlRef;
use mortise_abi::io::fcoll::FcollRef;
use mortise_abi::io::fs::FsRef;
use mortise_abi::io::sharedfp::SharedfpRef;
use mortise_abi::io::{FileShape, Mode, Site, fbtl, fcoll, fs, sharedfp};
use mortise_abi::{Class, Context, Host, LayoutRef};
use mortise_plugin::{Error, Framework, Result};

use crate::objects::info::Hints;
use crate::objects::{Comm, Info};
use crate::process::select;
use crate::process::select::Wanted;

pub(super) struct Settings {
    comm: Comm,
    pub path: Vec<u8>,
    shape: FileShape,
    pub hints: Hints,
    /// A hash of the components that have been chosen.
    choices: Cell<Context>,
}

impl Settings {
    pub fn new(comm: &Comm, path: &[u8], mode: Mode, info: &Info) -> Rc<Self> {
        let (shape, hints) = (FileShape { team: comm.team().shape, mode }, Hints::new(info));
        hints.report("filename", path);
        let choices = Cell::default();
        Rc::new(Self { comm: comm.clone(), path: path.to_vec(), shape, hints, choices })
    }

    /// The error, with the file's name in front.
    pub fn name(&self, error: Error) -> Error {
        error.context(format!("file `{}`", String::from_utf8_lossy(&self.path)))
    }

    /// The wanted components of `F` that serve the file. There is at least one.
    pub fn choose<F: Framework<Host = Host>>(
        &self,
        wanted: Wanted,
        serves: impl Fn(&F::Module, &FileShape, &[u8]) -> Result<()>,
    ) -> Result<Vec<F::Module>> {
        let engine = self.comm.engine();
        let mca = &engine.process.mca;
        let overrides = self.hints.given.borrow().overrides(mca);
        let mut ranking = mca.rank::<F>(&overrides)?;
        engine.process.warn_of_settings();
        let chosen = select::choose(&mut ranking, wanted, |candidate| {
            let module = engine.open(candidate)?;
            serves(&module, &self.shape, &self.path)?;
            self.choices.update(|hash| hash.derive_named(candidate.name()));
            Ok(module)
        })?;
        if chosen.is_empty() {
            return Err(ranking.record.nobody().with_code(Class::IO));
        }
        engine.note_selection(ranking.record);
        Ok(chosen)
    }

    pub fn require_same_components(&self) -> Result<()> {
        let Some(other) = self.comm.first_to_differ(self.choices.get().0)? else { return Ok(()) };
        Err(Class::NOT_SAME
            .error(format!("ranks 0 and {other} chose different components"))
            .help("give `io`, `fs`, `fbtl`, `fcoll` and `sharedfp` the same values on every rank"))
    }
}

/// With the name that the file has now. Its components are chosen by the name that it was given.
pub(super) struct FileSite(pub Rc<Settings>, pub Vec<u8>);

impl Site for FileSite {
    fn path(&self) -> Vec<u8> {
        self.1.clone()
    }

    fn mode(&self) -> Mode {
        self.0.shape.mode
    }

    fn team(&self) -> TeamRef {
        self.0.comm.team().handle().clone()
    }

    fn hint(&self, key: &str) -> Option<String> {
        self.0.hints.consult(key)
    }

    fn report_hint(&self, key: &str, value: &str) {
        self.0.hints.report(key, value);
    }

    fn layout(&self, serialized: &[u8]) -> Result<LayoutRef> {
        crate::progress::layout::deserialize(serialized)
    }

    fn file_systems(&self) -> Result<Vec<FsRef>> {
        self.0.choose::<fs::Framework>(Wanted::Best, FsRef::serves)
    }

    fn byte_movers(&self) -> Result<Vec<FbtlRef>> {
        self.0.choose::<fbtl::Framework>(Wanted::Best, FbtlRef::serves)
    }

    fn collectives(&self) -> Result<Vec<FcollRef>> {
        self.0.choose::<fcoll::Framework>(Wanted::All, FcollRef::serves)
    }

    fn shared_pointers(&self) -> Result<Vec<SharedfpRef>> {
        self.0.choose::<sharedfp::Framework>(Wanted::Best, SharedfpRef::serves)
    }
}
