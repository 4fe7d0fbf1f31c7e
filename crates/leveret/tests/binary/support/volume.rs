//! A small file system of a test's own: tmpfs, or ext4 on a loop device if `LEVERET_TEST_EXT4` is set.
//!
//! It is mounted in the namespace of a process that ends with the test, so no mount is ever left behind.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::Broker;

const TMPFS: &str = "mount -t tmpfs -o size=$0m tmpfs volume";
const EXT4: &str =
    "mkfs.ext4 -q -m 0 -T largefile -b 4096 -J size=4 image $0m >/dev/null && mount -o loop image volume";

pub struct Volume {
    holder: Child,
    _directory: TempDir,
}

impl Volume {
    pub fn of_mib(size: usize) -> Self {
        let directory = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let (namespaces, mount) = match std::env::var_os("LEVERET_TEST_EXT4") {
            Some(_) => (&["--mount"][..], EXT4),
            None => (&["--mount", "--map-root-user"][..], TMPFS),
        };
        let script =
            format!("mkdir volume && {mount} && cd volume && mkdir data && echo mounted && exec cat");
        let mut command = Command::new("unshare");
        command.args(namespaces).args(["sh", "-c", &script, &size.to_string()]).current_dir(&directory);
        let mut holder = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answer = BufReader::new(holder.stdout.as_mut().unwrap()).lines().next();
        let volume = Self { holder, _directory: directory };
        assert!(answer.is_some(), "this machine does not let the test mount a file system");
        volume
    }

    fn path(&self, name: &str) -> PathBuf {
        format!("/proc/{}/cwd/{name}", self.holder.id()).into()
    }

    pub fn broker(&self) -> Broker {
        Broker::prepared(&[], |data| self.hold(data))
    }

    /// Puts a data directory that is not there yet on this volume.
    pub fn hold(&self, data: &Path) {
        std::os::unix::fs::symlink(self.path("data"), data).unwrap();
    }

    /// Takes all the room that is left, as another program might.
    pub fn fill(&self) {
        let mut file = File::options().create(true).append(true).open(self.path("filler")).unwrap();
        for piece in [vec![0; 1 << 20], vec![0; 1024]] {
            let error = std::iter::repeat_with(|| file.write_all(&piece)).find_map(Result::err).unwrap();
            assert_eq!(error.kind(), ErrorKind::StorageFull);
            // Until then, ext4 holds back more than the data needs.
            file.sync_all().unwrap();
        }
    }

    pub fn unfill(&self) {
        std::fs::remove_file(self.path("filler")).unwrap();
    }
}

impl Drop for Volume {
    fn drop(&mut self) {
        // This closes its input, which ends it.
        drop(self.holder.wait());
    }
}
