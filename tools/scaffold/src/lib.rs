//! The SDK's source, and the projects that `mortise new` makes on top of it.

#![forbid(unsafe_code)]

use std::path::Path;

/// Each file of the SDK, by its path in the SDK's folder, which is a Cargo workspace.
pub const SDK: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/sdk.rs"));

/// That folder in an installed tree.
pub const INSTALLED_SDK: &str = "share/mortise/sdk";

/// That folder in a project that has a copy of its own.
const COPIED_SDK: &str = "mortise-sdk";

/// A small component that works.
pub struct Template {
    pub framework: &'static str,
    /// The component is called `"template"` in it.
    source: &'static str,
    /// The crates under `helpers/` that it uses.
    helpers: &'static [&'static str],
    /// Its parameter, and a value other than the default.
    setting: (&'static str, &'static str),
}

macro_rules! template {
    ($framework:literal, $helpers:expr, $parameter:literal = $value:literal) => {
        Template {
            framework: $framework,
            source: include_str!(concat!("../templates/", $framework, ".rs")),
            helpers: &$helpers,
            setting: ($parameter, $value),
        }
    };
}

macro_rules! c_template {
    ($framework:literal, $parameter:literal = $value:literal) => {
        Template {
            framework: $framework,
            source: include_str!(concat!("../templates/c/", $framework, ".c")),
            helpers: &[],
            setting: ($parameter, $value),
        }
    };
}

/// In Rust: one for each framework that has one.
pub const TEMPLATES: &[Template] = &[
    template!("coll", ["algorithms"], "fanout" = "3"),
    template!("btl", ["ring"], "inbox_size" = "16KiB"),
    template!("op", [], "floats" = "false"),
    template!("addon", [], "min_size" = "1KiB"),
    template!("pml", [], "fragment" = "4KiB"),
    template!("topo", [], "width" = "4"),
    template!("osc", ["rma"], "padded" = "false"),
    template!("io", [], "write_through" = "true"),
    template!("fs", [], "permissions" = "0600"),
    template!("fbtl", [], "chunk" = "100"),
    template!("fcoll", [], "lanes" = "1"),
    template!("sharedfp", [], "folder" = "/tmp"),
    template!("network", [], "both_ways" = "false"),
];

/// Each is both C and C++.
pub const C_TEMPLATES: &[Template] = &[
    c_template!("coll", "fanout" = "3"),
    c_template!("btl", "slots" = "2"),
    c_template!("op", "floats" = "false"),
    c_template!("addon", "min_size" = "1KiB"),
];

/// What `mortise new` writes, and then tells the user.
pub struct Project {
    pub files: Vec<(String, Vec<u8>)>,
    /// The file that holds the component.
    pub source: String,
    /// The command that builds it, and the file that this makes.
    pub build: &'static str,
    pub plugin: String,
    /// A command that uses it.
    pub run: String,
}

impl Template {
    /// A Cargo project for the component `name`. It has a copy of the SDK, unless it is to use an
    /// installed one.
    pub fn cargo_project(&self, name: &str, installed_sdk: Option<&Path>) -> Project {
        let folder = installed_sdk.map_or(COPIED_SDK.into(), Path::to_string_lossy);
        let dependency = |name: &str, group: &str| {
            format!("mortise-{name} = {{ path = {:?} }}", format!("{folder}/{group}/{name}"))
        };
        let helpers = self.helpers.iter().map(|helper| dependency(helper, "helpers"));
        // A network takes only its parameters from the SDK.
        let own_sdk = self.is_network().then_some("network");
        let sdks = own_sdk.into_iter().chain(["sdk"]).map(|name| dependency(name, "framework"));
        let dependencies: Vec<_> = helpers.chain(sdks).collect();
        let (parameter, value) = self.setting;
        let setting = format!("--mca {}_{name}_{parameter} {value} ", self.framework);
        let uses = ["", &*setting].map(|options| self.command(name, "$plugin", options)).join("\n");
        let exclusion = format!("exclude = [{COPIED_SDK:?}]\n");
        let blanks = [
            ("{exclusion}", if installed_sdk.is_none() { &*exclusion } else { "" }),
            ("{dependencies}", &dependencies.join("\n")),
            ("{sdk}", own_sdk.unwrap_or("sdk")),
            ("{uses}", &uses),
            ("{kit}", &dependency("conformance", "helpers")),
        ];
        let own = [
            (".gitignore", "/target\n"),
            ("Cargo.toml", include_str!("../templates/manifest.in")),
            ("README.md", include_str!("../templates/readme.in")),
            ("rustfmt.toml", include_str!("../../../rustfmt.toml")),
            ("tests/conformance.rs", include_str!("../templates/test.in")),
        ];
        let source = "src/lib.rs".to_owned();
        let mut files = self.files(name, &source, &own, &blanks);
        for &(path, content) in SDK {
            // The project starts with the versions that Mortise was tested with.
            if path == "Cargo.lock" {
                files.push((path.to_owned(), content.into()));
            }
            if installed_sdk.is_none() {
                files.push((format!("{COPIED_SDK}/{path}"), content.into()));
            }
        }
        let plugin = format!("target/release/libmca_{}_{name}.so", self.framework);
        let run = self.command(name, &plugin, "");
        Project { files, source, build: "cargo build --release", plugin, run }
    }

    /// A project that `make` builds. The `extension` of its source file decides the language.
    pub fn make_project(&self, name: &str, extension: &str) -> Project {
        let source = format!("{name}.{extension}");
        let own = [
            (".gitignore", "/build\n/*.so\n"),
            ("Makefile", include_str!("../templates/c/makefile.in")),
            ("README.md", include_str!("../templates/c/readme.in")),
        ];
        let files = self.files(name, &source, &own, &[("{source}", &source)]);
        let plugin = format!("./libmca_{}_{name}.so", self.framework);
        let run = self.command(name, &plugin, "");
        Project { files, source, build: "make", plugin, run }
    }

    /// Only the simulator opens those.
    fn is_network(&self) -> bool {
        self.framework == "network"
    }

    /// One that uses the component, and says so. Any `options` end in a blank.
    fn command(&self, name: &str, plugin: &str, options: &str) -> String {
        match self.is_network() {
            true => format!(
                "mortise simulate -N 1 --plugin {plugin} {options}--network {name} alltoall 1MiB"
            ),
            false => format!("mpirun -n 4 --plugin {plugin} {options}--explain PROGRAM"),
        }
    }

    /// The component in the file `source`, and `others` with their blanks filled in.
    fn files(
        &self,
        name: &str,
        source: &str,
        others: &[(&str, &str)],
        blanks: &[(&str, &str)],
    ) -> Vec<(String, Vec<u8>)> {
        let common = [
            ("{framework}", self.framework),
            ("{name}", name),
            ("{parameter}", self.setting.0),
            ("{value}", self.setting.1),
        ];
        let fill = |text: &str| {
            let blanks = common.iter().chain(blanks);
            blanks.fold(text.to_owned(), |text, (blank, word)| text.replace(blank, word))
        };
        let component = (source, self.source.replace("\"template\"", &format!("{name:?}")));
        let files = others.iter().map(|&(path, text)| (path, fill(text))).chain([component]);
        files.map(|(path, text)| (path.to_owned(), text.into_bytes())).collect()
    }
}
