//! Builds our programs, installs the peers, and runs either.

use std::env;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// The folder of the profile that the tests were built in, such as `target/debug`.
static PROFILE_DIR: LazyLock<PathBuf> = LazyLock::new(|| {
    let test = env::current_exe().expect("the test knows its own path");
    test.ancestors().nth(2).expect("tests run from PROFILE/deps").to_owned()
});

static BUILT: LazyLock<&Path> = LazyLock::new(|| {
    let profile = PROFILE_DIR.file_name().filter(|name| *name != "debug");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(env!("CARGO_MANIFEST_DIR"));
    // Naming a test selects the features of `cargo test --workspace`, whose build is so reused.
    cargo
        .args(["build", "--workspace", "--bins", "--test", "e2e", "--profile"])
        .arg(profile.unwrap_or("dev".as_ref()));
    // Build scripts watch these, so inheriting the test's own would rebuild the dependencies.
    let is_watched = |name: &str| name.starts_with("CARGO_PKG_") || name == "CARGO_MANIFEST_DIR";
    for (name, _) in env::vars().filter(|(name, _)| is_watched(name)) {
        cargo.env_remove(name);
    }
    let built = run(&mut cargo);
    assert_eq!(built.code, 0, "cargo build failed:\n{}", built.stderr);
    &PROFILE_DIR
});

/// The path of `amberkv`, `rdb-tools` or `aof-tools`, built from the current source unless
/// `AMBERKV_BIN` names the folder that has them.
pub fn binary(name: &str) -> PathBuf {
    let Some(folder) = env::var_os("AMBERKV_BIN") else { return BUILT.join(name) };
    let path = Path::new(&folder).join(name);
    path.canonicalize().unwrap_or_else(|error| {
        panic!("{}: {error}. Set AMBERKV_BIN to the programs' absolute folder", path.display())
    })
}

/// Runs one of our programs to its end.
pub fn tool<A: AsRef<OsStr>>(name: &str, args: impl IntoIterator<Item = A>) -> Outcome {
    run(Command::new(binary(name)).args(args))
}

pub fn run(command: &mut Command) -> Outcome {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
    let code = output.status.code().unwrap_or_else(|| panic!("{command:?} was killed: {stderr}"));
    Outcome { code, stdout: output.stdout, stderr }
}

#[derive(Debug)]
pub struct Outcome {
    pub code: i32,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Outcome {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}: {}", self.text()))
    }
}

/// A real server, installed from conda-forge with `micromamba`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Peer {
    Redis62,
    Redis70,
    Redis72,
    Redis74,
    Redis86,
    Redis88,
    Valkey91,
}

impl Peer {
    pub const ALL: [Self; 7] = [
        Self::Redis62,
        Self::Redis70,
        Self::Redis72,
        Self::Redis74,
        Self::Redis86,
        Self::Redis88,
        Self::Valkey91,
    ];

    /// The path of one of its programs, such as `redis-server` or `redis-benchmark`.
    pub fn program(self, name: &str) -> PathBuf {
        let (folder, package) = match self {
            Self::Redis62 => ("redis-6.2", "redis-server=6.2.6"),
            Self::Redis70 => ("redis-7.0", "redis-server=7.0.12"),
            Self::Redis72 => ("redis-7.2", "redis-server=7.2.11"),
            Self::Redis74 => ("redis-7.4", "redis-server=7.4.7"),
            Self::Redis86 => ("redis-8.6", "redis-server=8.6.2"),
            Self::Redis88 => ("redis-8.8", "redis-server=8.8.0"),
            Self::Valkey91 => ("valkey-9.1", "valkey-server=9.1.0"),
        };
        install(folder, package, "redis-server").with_file_name(name)
    }
}

/// A Python that has redis-py.
pub fn python_with_redis() -> PathBuf {
    install("redis-py", "redis-py", "python")
}

/// Node with ioredis, node-redis and BullMQ, which are cached on first use.
pub fn node_with_clients() -> Command {
    const PACKAGES: [&str; 3] = ["ioredis@6.2.0", "redis@6.4.0", "bullmq@6.9.0"];
    let (prefix, _turn) = cache_folder(&PACKAGES.join("+"));
    if !prefix.join("package-lock.json").exists() {
        let mut npm = Command::new("npm");
        npm.args(["install", "--ignore-scripts", "--no-audit", "--prefix"]).arg(&prefix);
        let installed = run(npm.args(PACKAGES));
        assert_eq!(installed.code, 0, "cannot install {PACKAGES:?}: {}", installed.stderr);
    }
    let mut node = Command::new("node");
    node.env("NODE_PATH", prefix.join("node_modules"));
    node
}

/// With a lock, by which tests take turns at installing.
fn cache_folder(name: &str) -> (PathBuf, File) {
    let home_cache = || env::home_dir().expect("a home folder").join(".cache");
    let cache = env::var_os("XDG_CACHE_HOME").map_or_else(home_cache, PathBuf::from);
    let peers = cache.join("amberkv-peers");
    fs::create_dir_all(&peers).expect("the cache is writable");
    let turn = File::create(peers.join("lock")).expect("the cache is writable");
    turn.lock().expect("the lock can be taken");
    (peers.join(name), turn)
}

/// The path of `program` in a package of conda-forge's, which is cached in `folder` on first use.
pub(crate) fn install(folder: &str, package: &str, program: &str) -> PathBuf {
    let (prefix, _turn) = cache_folder(folder);
    let program = prefix.join("bin").join(program);
    if !program.exists() {
        let mut install = Command::new("micromamba");
        install.args(["create", "-q", "-y", "-c", "conda-forge", package, "-p"]).arg(&prefix);
        let installed = run(&mut install);
        assert_eq!(installed.code, 0, "cannot install {package}: {}", installed.stderr);
    }
    program
}
