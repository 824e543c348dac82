//! Listing, comparing, copying and removing files, and telling when one was written and how much room there is.

use std::borrow::Cow;
use std::fs::{File, FileType, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps};

const LISTED_FILES: usize = 8;

/// Hashes, syncs or deletes off the thread that serves the other agents.
pub(crate) async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

/// Removes as much of a folder as can be removed. What is left only takes space.
pub(crate) async fn remove_folder(folder: PathBuf) {
    if folder.exists() {
        let _ = off_thread(move || remove_entry(&folder)).await;
    }
}

/// Removes a file, a link or a folder, if there is one.
pub(crate) fn remove_entry(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Ok(found) if found.is_dir() => std::fs::remove_dir_all(path).or_else(|_| {
            // Go's module cache, for one, is made of read-only folders.
            make_writable(path);
            std::fs::remove_dir_all(path)
        }),
        _ => std::fs::remove_file(path),
    }
}

fn make_writable(folder: &Path) {
    let mut pending = vec![folder.to_owned()];
    while let Some(folder) = pending.pop() {
        let _ = std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o700));
        let entries = folder.read_dir().into_iter().flatten().flatten();
        pending.extend(
            entries
                .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
                .map(|entry| entry.path()),
        );
    }
}

/// `None` where the folder does not exist.
pub(crate) fn free_bytes(folder: &Path) -> Option<u64> {
    let disk = rustix::fs::statvfs(folder).ok()?;
    Some(disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// No program can set this time back, unlike the time of modification.
pub(crate) fn changed_at(metadata: &Metadata) -> SystemTime {
    SystemTime::UNIX_EPOCH
        + Duration::new(
            metadata.ctime().unsigned_abs(),
            metadata.ctime_nsec() as u32,
        )
}

pub(crate) fn was_written_after(file: &Path, time: SystemTime) -> bool {
    file.symlink_metadata()
        .is_ok_and(|metadata| changed_at(&metadata) > time)
}

/// Removes the pipes, sockets and devices in a folder, at any depth, and gives their paths in it.
pub(crate) fn remove_special_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut removed = Vec::new();
    let mut walk = ignore::WalkBuilder::new(folder);
    for entry in walk.standard_filters(false).build().flatten() {
        let is_ordinary = |kind: FileType| kind.is_file() || kind.is_dir() || kind.is_symlink();
        if !entry.file_type().is_none_or(is_ordinary) {
            std::fs::remove_file(entry.path())?;
            removed.extend(entry.path().strip_prefix(folder).map(Path::to_owned));
        }
    }
    Ok(removed)
}

/// Not a link to one.
pub(crate) fn is_a_plain_file(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_file())
}

/// What a folder holds. One that cannot be read holds nothing.
pub(crate) fn entries_of(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

pub(crate) fn name_of(path: &Path) -> Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

/// With `.` and `..` worked out, and no link followed.
pub(crate) fn normalised(path: &Path) -> PathBuf {
    let mut whole = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(whole.pop()),
            other => whole.push(other),
        }
    }
    whole
}

/// Each file and link below a folder, relative to it.
pub(crate) fn files_below(folder: &Path) -> Vec<PathBuf> {
    let mut walk = ignore::WalkBuilder::new(folder);
    let entries = walk.standard_filters(false).build().flatten();
    let files = entries.filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()));
    let inside = |entry: ignore::DirEntry| Some(entry.path().strip_prefix(folder).ok()?.to_owned());
    files.filter_map(inside).collect()
}

/// The file or link at `path` in `top`. One that is reached through a link is another place's.
pub(crate) fn file_at(top: &Path, path: &Path) -> Option<Metadata> {
    let mut folders = path.ancestors().skip(1);
    if folders.any(|folder| folder != Path::new("") && top.join(folder).is_symlink()) {
        return None;
    }
    let found = top.join(path).symlink_metadata().ok();
    found.filter(|found| !found.is_dir())
}

/// Whether two files have the same bytes and can both be run or not, or two links have the same target.
pub(crate) fn are_alike(one: &Path, other: &Path) -> bool {
    let (Ok(left), Ok(right)) = (one.symlink_metadata(), other.symlink_metadata()) else {
        return false;
    };
    if !left.is_file() || !right.is_file() {
        return one
            .read_link()
            .is_ok_and(|target| other.read_link().ok() == Some(target));
    }
    left.len() == right.len()
        && (left.mode() ^ right.mode()) & 0o100 == 0
        && have_the_same_bytes(one, other)
}

pub(crate) fn have_the_same_bytes(one: &Path, other: &Path) -> bool {
    let compare = || -> io::Result<bool> {
        let (mut left, mut right) = (File::open(one)?, File::open(other)?);
        let next_part = |file: &mut File| {
            let mut part = Vec::new();
            file.take(1 << 20).read_to_end(&mut part).map(|_| part)
        };
        loop {
            let part = next_part(&mut left)?;
            if part != next_part(&mut right)? {
                return Ok(false);
            }
            if part.is_empty() {
                return Ok(true);
            }
        }
    };
    compare().unwrap_or(false)
}

/// Copies a link, or a file with its mode and time, and makes the folders on the way.
pub(crate) fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    let original = from.symlink_metadata()?;
    std::fs::create_dir_all(to.with_file_name(""))?;
    if original.is_symlink() {
        return std::os::unix::fs::symlink(from.read_link()?, to);
    }
    if !original.is_file() {
        return Err(ErrorKind::InvalidInput.into());
    }
    copy_with_its_time(from, &original, to)
}

/// For a plain file. On Linux and macOS the copy is a reflink where the file system has them.
pub(crate) fn copy_with_its_time(from: &Path, original: &Metadata, to: &Path) -> io::Result<()> {
    std::fs::copy(from, to)?;
    let modified = Timespec {
        tv_sec: original.mtime(),
        tv_nsec: original.mtime_nsec(),
    };
    let times = Timestamps {
        last_access: modified,
        last_modification: modified,
    };
    Ok(rustix::fs::utimensat(CWD, to, &times, AtFlags::empty())?)
}

/// Removes the empty folders that lead to `path`, but none that leads to `kept`.
pub(crate) fn remove_empty_folders_above(path: &Path, kept: &Path) {
    let mut folders = path.ancestors().skip(1);
    folders.find(|folder| kept.starts_with(folder) || std::fs::remove_dir(folder).is_err());
}

/// For a message.
pub(crate) fn list_of<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> String {
    let names: Vec<Cow<'_, str>> = paths
        .into_iter()
        .map(|path| path.to_string_lossy())
        .collect();
    match names.split_at_checked(LISTED_FILES) {
        Some((first, more @ [_, ..])) => format!("{} and {} more", first.join(", "), more.len()),
        _ => names.join(", "),
    }
}
