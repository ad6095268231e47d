//! Where `scripts/env.sh` has cargo build.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::harness::{ROOT, run};

fn build_folder(working_dir: &Path, script: &str) -> String {
    let mut shell = Command::new("bash");
    shell.args(["-c", r#". "$1" && echo "$CARGO_TARGET_DIR""#, "bash", script]);
    run(shell.current_dir(working_dir).env_remove("CARGO_TARGET_DIR").env("FRESHET_CACHE", "/cache"), "").success()
}

#[test]
fn each_checkout_has_one_build_folder_of_its_own() {
    let checkouts = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let [first, second] = checkouts.each_ref().map(|checkout| {
        let scripts = checkout.path().join("scripts");
        fs::create_dir(&scripts).unwrap();
        fs::copy(Path::new(ROOT).join("scripts/env.sh"), scripts.join("env.sh")).unwrap();
        let folder = build_folder(checkout.path(), "scripts/env.sh");
        assert_eq!(build_folder(&scripts, "./env.sh"), folder);
        folder
    });
    assert!(first.starts_with("/cache/"), "{first}");
    assert_ne!(first, second);
}
