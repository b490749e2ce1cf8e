//! The man pages and shell completions that each program writes.

use std::process::Command;

use amberkv_tests::{files, run, tool};
use tempfile::TempDir;

fn manuals() -> TempDir {
    let share = TempDir::with_prefix("amberkv-test-").unwrap();
    for program in ["amberkv", "rdb-tools", "aof-tools"] {
        let outcome = tool(program, ["--write-manuals".as_ref(), share.path().as_os_str()]);
        assert_eq!(outcome.code, 0, "{}", outcome.stderr);
    }
    share
}

#[test]
fn the_pages_and_scripts_have_the_options_of_their_programs() {
    let files = files(manuals().path());
    for (path, text) in [
        ("man/man1/amberkv.1", r"\-\-appendfsync"),
        ("man/man1/amberkv.1", "Default: everysec"),
        ("man/man1/rdb-tools.1", r"rdb\-tools\-export(1)"),
        ("man/man1/rdb-tools-export.1", r"\-\-format"),
        ("man/man1/aof-tools-convert.1", r"\-\-until"),
        ("zsh/site-functions/_amberkv", "--metrics-port"),
        ("fish/vendor_completions.d/aof-tools.fish", "-l until"),
    ] {
        assert!(String::from_utf8_lossy(&files[path]).contains(text), "{path} lacks {text}");
    }
}

#[test]
fn bash_completes_commands_and_options() {
    const COMPLETE: &str = r#"
        source "./$1"
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        "$(complete -p "$1" | sed 's/.*-F \([^ ]*\).*/\1/')" "$1" "${*: -1}" "${*: -2:1}"
        echo "${COMPREPLY[*]}""#;
    let share = manuals();
    for (typed, want) in [
        ("amberkv --appendfs", "--appendfsync"),
        ("rdb-tools exp", "export"),
        ("rdb-tools export --form", "--format"),
        ("aof-tools convert --unt", "--until"),
    ] {
        let mut bash = Command::new("bash");
        bash.args(["-c", COMPLETE, "bash"]);
        bash.args(typed.split(' ')).current_dir(share.path().join("bash-completion/completions"));
        assert_eq!(run(&mut bash).text().trim(), want, "{typed}");
    }
}

#[test]
fn a_folder_that_is_not_given_or_cannot_be_made_is_an_error() {
    for (args, want) in [
        (&["--write-manuals"][..], "takes one folder"),
        (&["--write-manuals", "/dev/null"], "cannot write the manuals to /dev/null"),
    ] {
        let outcome = tool("rdb-tools", args);
        assert!(outcome.code == 2 && outcome.stderr.contains(want), "{outcome:?}");
    }
}
