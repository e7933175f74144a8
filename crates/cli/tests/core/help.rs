//! Shell completions and manual pages.

use std::fs;

use clap::Parser;

use crate::support::{Home, PROGRAM, has, succeed};

#[test]
fn every_command_that_a_page_names_has_a_page() {
    let home = Home::absent();
    home.run("manual man/man1");
    has(&home.read("man/man1/hearthgate.1"), r"hearthgate\-device(1)");
    has(&home.read("man/man1/hearthgate-device-add.1"), r"\-\-dialect");
    for page in fs::read_dir(home.path("man/man1")).unwrap() {
        let text = fs::read_to_string(page.unwrap().path()).unwrap().replace(r"\-", "-");
        for name in text.lines().filter_map(|line| line.strip_suffix("(1)")) {
            assert!(home.path(&format!("man/man1/{name}.1")).is_file(), "{name}");
        }
    }
}

#[test]
fn pages_name_variables_and_never_their_values() {
    let home = Home::absent();
    succeed(home.program(PROGRAM).env("HEARTHGATE_DIR", "privatefolder").args(["manual", "."]));
    let page = home.read("hearthgate.1");
    has(&page, "HEARTHGATE_DIR");
    assert!(!page.contains("privatefolder"), "{page}");
}

#[test]
fn folder_that_cannot_be_made_is_named() {
    let home = Home::absent();
    home.write("file", "");
    has(&home.fail("manual file/man1"), "error: file/man1: Not a directory");
}

#[test]
#[ignore = "needs bash"]
fn bash_completes_commands_and_their_options() {
    let home = Home::absent();
    home.write("script", home.run("completions bash"));
    assert_eq!(complete(&home, "hearthgate dev"), "device\n");
    assert_eq!(complete(&home, "hearthgate device discover --acc"), "--accept --accept-all\n");
}

#[test]
#[ignore = "needs bash"]
fn bash_completes_a_program_with_a_hyphen_in_its_name() {
    #[derive(Parser)]
    #[command(name = "hearthgate-other")]
    struct Arguments {
        #[command(subcommand)]
        command: hearthgate_program::Help,
    }
    let (home, mut script) = (Home::absent(), Vec::new());
    Arguments::parse_from(["", "completions", "bash"]).command.run::<Arguments>(&mut script).unwrap();
    home.write("script", script);
    assert_eq!(complete(&home, "hearthgate-other completions z"), "zsh\n");
}

/// What bash offers for the last of these words, once it has read the file `script`.
fn complete(home: &Home, words: &str) -> String {
    let script = r#"source ./script; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        function=$(complete -p "$1"); function=${function#*-F }
        ${function% *} "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
    succeed(home.program("bash").args(["-c", script, "bash"]).args(words.split(' ')))
}
