//! The error handler that a launcher asks its ranks to start with.

/// One of MPI's predefined error handlers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum InitialErrhandler {
    /// `MPI_ERRORS_ARE_FATAL`.
    #[default]
    Fatal,
    /// `MPI_ERRORS_ABORT`.
    Abort,
    /// `MPI_ERRORS_RETURN`.
    Return,
}

impl InitialErrhandler {
    /// The info key, of a spawn and of `MPI_INFO_ENV`.
    pub const KEY: &str = "mpi_initial_errhandler";

    /// The standard's value for [`Self::KEY`].
    pub fn name(self) -> &'static str {
        match self {
            Self::Fatal => "mpi_errors_are_fatal",
            Self::Abort => "mpi_errors_abort",
            Self::Return => "mpi_errors_return",
        }
    }

    /// Takes a name in any case, or its last word as Open MPI does. An error names `source`.
    pub fn parse(source: &str, text: &str) -> Result<Self, String> {
        let (all, word) = ([Self::Fatal, Self::Abort, Self::Return], text.trim().to_lowercase());
        let fits = |it: &Self| it.name() == word || it.name().rsplit('_').next() == Some(&word);
        all.into_iter().find(fits).ok_or_else(|| {
            let [fatal, abort, back] = all.map(Self::name);
            format!("`{source}` must be {fatal}, {abort} or {back}, not `{text}`")
        })
    }

    /// The handler that the launcher chose for this process.
    pub fn from_env() -> Result<Self, String> {
        let name = crate::env::INITIAL_ERRHANDLER;
        let value = std::env::var_os(name).filter(|value| !value.is_empty());
        value.map_or(Ok(Self::default()), |value| Self::parse(name, &value.to_string_lossy()))
    }
}
