//! Announcements: whatever they propose can all be registered, beside the devices that are there.
#![no_main]

use std::sync::LazyLock;

use hearthgate_dialects::{Directory, Settings, spellings};
use hearthgate_fuzz::messages;

static HOME: LazyLock<Directory> =
    LazyLock::new(|| Directory::new(&Settings::default(), spellings::devices()).unwrap());

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let proposals = HOME.discover(messages(input), Default::default()).proposals;
    if !proposals.is_empty() {
        let proposed = proposals.into_iter().map(|proposal| (proposal.name, proposal.binding));
        Directory::new(&Settings::default(), spellings::devices().into_iter().chain(proposed)).unwrap();
    }
});
