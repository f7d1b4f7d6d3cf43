use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::{Result, bail};
use patois_corpus::{MAX_LINE_BYTES, check_aligned, inspect, inspect_once, read_lines, write_atomically};
use tempfile::tempdir;

use crate::{assert_refused, file, sentences};

fn lines(path: &Path) -> Vec<String> {
    read_lines(path).unwrap().collect::<Result<_>>().unwrap()
}

pub fn archives(text: &str) -> [Vec<u8>; 3] {
    let mut gz = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gz.write_all(text.as_bytes()).unwrap();
    let text = text.as_bytes();
    [gz.finish().unwrap(), zstd::encode_all(text, 1).unwrap(), liblzma::encode_all(text, 1).unwrap()]
}

#[test]
fn lines_end_at_lf_and_come_in_nfc() {
    let folder = tempdir().unwrap();
    let path = file(&folder, "a", "\u{feff}cafe\u{301}\r\n\r\n\u{feff}a\u{2028}b\rc\nlast");
    assert_eq!(lines(&path), ["café", "", "a\u{2028}b\rc", "last"]);
    assert_eq!(lines(&file(&folder, "short", "BZ")), ["BZ"]);
    assert!(lines(&file(&folder, "empty", "")).is_empty());
}

#[test]
fn joined_archives_are_read_to_the_end() {
    let folder = tempdir().unwrap();
    for (first, second) in archives("one\n").into_iter().zip(archives("two\n")) {
        assert_eq!(lines(&file(&folder, "a", [first, second].concat())), ["one", "two"]);
    }
}

#[test]
fn truncated_archives_are_refused() {
    let folder = tempdir().unwrap();
    for archive in archives(&sentences(300).join("\n")) {
        for length in [8, archive.len() / 2, archive.len() - 1] {
            assert_refused(inspect(&file(&folder, "cut.z", &archive[..length])), &["cut.z", "truncated"]);
        }
    }
}

#[test]
fn bad_files_are_refused_with_their_cause() {
    let folder = tempdir().unwrap();
    let refused = |content: &[u8], parts: &[&str]| {
        assert_refused(inspect(&file(&folder, "bad.txt", content)), &[parts, &["bad.txt"]].concat());
    };
    refused(b"", &["empty"]);
    refused(b" \n\r\n", &["blank"]);
    refused(b"fine\n\ncaf\xe9\n", &["line 3", "invalid UTF-8 at byte 4", "--encoding"]);
    refused(b"a\0b\0\n\0", &["UTF-16"]);
    refused(b"one\rtwo\r", &["CR alone"]);
    refused(&b"one\r".repeat(MAX_LINE_BYTES / 3), &["CR alone"]);
    refused(&[b"a\n".to_vec(), vec![b'x'; MAX_LINE_BYTES + 1]].concat(), &["line 2", "16 MiB"]);
    assert_refused(inspect(&folder.path().join("missing.txt")), &["missing.txt", "check the path"]);
    assert_refused(inspect(tempdir().unwrap().path()), &["no files"]);
}

#[test]
fn facts_depend_on_the_text_alone() {
    let folder = tempdir().unwrap();
    let facts = |content: &[u8]| inspect(&file(&folder, "a", content)).unwrap();
    let plain = facts("é\n\nb".as_bytes());
    assert_eq!((plain.lines, plain.blank), (3, 1));
    assert_eq!(plain, facts(&archives("\u{feff}e\u{301}\r\n \r\nb\r\n\r\n")[0]));
    assert_ne!(plain.digest, facts("\né\nb".as_bytes()).digest);
    assert_ne!(plain.digest, facts("é\n\nc".as_bytes()).digest);
}

#[test]
fn a_long_file_is_read_in_order_and_its_first_fault_is_named() {
    let folder = tempdir().unwrap();
    let mut expected = sentences(20_000);
    expected[7000] = "ł".repeat(400_000);
    let text = expected.join("\r\n");
    let (plain, packed) =
        (file(&folder, "a", &text), file(&folder, "b", zstd::encode_all(text.as_bytes(), 1).unwrap()));
    assert!(lines(&plain) == expected && lines(&packed) == expected);
    assert_eq!(inspect(&plain).unwrap(), inspect(&packed).unwrap());

    let damaged = file(&folder, "c", [text.as_bytes(), b"\n\xff\n"].concat().repeat(2));
    assert_refused(inspect(&damaged), &["line 20001:"]);
    assert_eq!(read_lines(&damaged).unwrap().count(), 20_001);
}

#[test]
fn a_large_file_is_read_again_only_if_it_may_have_changed() {
    let folder = tempdir().unwrap();
    let (text, cache) = ("one line\n".repeat(150_000), folder.path().join("cache"));
    let path = file(&folder, "a", &text);
    let lines = || inspect_once(&path, &cache).unwrap().lines;
    assert_eq!(lines(), 150_000);
    let record = fs::read_dir(&cache).unwrap().next().unwrap().unwrap().path();
    let edit = |from, to| fs::write(&record, fs::read_to_string(&record).unwrap().replace(from, to)).unwrap();
    edit(r#""lines":150000"#, r#""lines":7"#);
    assert_eq!(lines(), 7, "the record was not used");

    // The same inode, size and time of modification.
    let modified = fs::metadata(&path).unwrap().modified().unwrap();
    fs::write(&path, text.replacen(' ', "\n", 1)).unwrap();
    fs::File::options().write(true).open(&path).unwrap().set_modified(modified).unwrap();
    assert_eq!(lines(), 150_001);

    for (from, to) in [(r#""version":2"#, r#""version":9"#), ("}}", "")] {
        edit(r#""lines":150001"#, r#""lines":7"#);
        edit(from, to);
        assert_eq!(lines(), 150_001);
    }
    assert_eq!(inspect_once(&path, &path.join("no folder")).unwrap(), inspect(&path).unwrap());
}

#[test]
fn parallel_files_need_equal_lengths() {
    let folder = tempdir().unwrap();
    let check = |first: &str, second: &str| {
        let (first, second) = (file(&folder, "a.en", first), file(&folder, "a.de", second));
        check_aligned(&[(&first, &inspect(&first)?), (&second, &inspect(&second)?)])
    };
    check("a\n\nc\n\n\n", "a\nb\nc").unwrap();
    assert_refused(check("a\nb\nc\n", "a\nb\n\n"), &["a.en has 3 lines", "a.de has 2"]);
    assert_refused(check("a\n\nb\n", "a\nb\n"), &["differ only in blank lines"]);
}

#[test]
fn a_failed_write_changes_nothing() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("new/file");
    write_atomically(&path, |out| Ok(out.write_all(b"first")?)).unwrap();
    let failed = write_atomically(&path, |out| {
        out.write_all(b"second")?;
        bail!("interrupted")
    });
    assert_refused(failed, &["interrupted"]);
    assert_eq!(fs::read(&path).unwrap(), b"first");
    assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 1);
    let permissions = |path: &Path| fs::metadata(path).unwrap().permissions();
    assert_eq!(permissions(&path), permissions(&file(&folder, "ordinary", "")));
}
