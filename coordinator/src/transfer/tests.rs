use std::collections::BTreeMap;
use std::os::unix::fs::symlink;

use tokio::runtime::Runtime;
use upload_part::Part;

use super::*;
use crate::storage::tests::{on_both, put};

fn name(digest: &str) -> FileName {
    FileName { digest: digest.into(), extension: "gz".into() }
}

fn upload(storage: &Storage, digest: &str, rest: impl IntoIterator<Item = Part>) -> Result<Location> {
    let parts = [Part::Name(name(digest)), Part::Data(b"text".to_vec())].into_iter().chain(rest);
    let parts = tokio_stream::iter(parts.map(|part| Ok(UploadPart { part: Some(part) })));
    Runtime::new().unwrap().block_on(receive(storage, parts, 4))
}

fn check(storage: &Storage, path: impl Into<PathBuf>) -> Result<()> {
    let mut submission = Submission::default();
    submission.job.data.mono.insert("a".into(), vec![path.into()]);
    check_uploaded(storage, &submission)
}

fn download(storage: &Storage, job: &str) -> Result<BTreeMap<String, Vec<u8>>> {
    let parts = async { send(storage.clone(), job.into()).collect::<Result<Vec<_>>>().await };
    let mut files = Vec::new();
    for part in Runtime::new().unwrap().block_on(parts)? {
        match part.part.unwrap() {
            download_part::Part::Path(path) => files.push((path, Vec::new())),
            download_part::Part::Data(data) => files.last_mut().unwrap().1.extend(data),
        }
    }
    Ok(files.into_iter().collect())
}

#[test]
fn an_upload_is_whole_or_absent_and_within_its_limit() {
    on_both(|storage| {
        let checksum = xxhash_rust::xxh3::xxh3_64(b"text");
        assert!(upload(&storage, "ab", None).is_err());
        assert!(upload(&storage, "ab", [Part::Checksum(checksum + 1)]).is_err());
        assert!(upload(&storage, "../ab", [Part::Checksum(checksum)]).is_err());
        let endless = upload(&storage, "ab", std::iter::repeat(Part::Data(vec![0]))).unwrap_err();
        assert!(endless.message().contains("--max-upload of 4 B"), "{endless}");
        assert_eq!(storage.medium.files(UPLOADS.as_ref()).unwrap(), []);
        let absent = locate(&storage, &name("ab")).unwrap();
        assert_eq!(check(&storage, &absent.path).unwrap_err().code(), tonic::Code::FailedPrecondition);

        let present = upload(&storage, "ab", [Part::Checksum(checksum)]).unwrap();
        assert_eq!((absent.uploaded, &absent.path), (false, &format!("{}/uploads/ab.gz", storage.location())));
        assert_eq!(locate(&storage, &name("ab")).unwrap(), present);
        assert_eq!(storage.medium.read("uploads/ab.gz".as_ref()).unwrap().unwrap(), b"text");
        check(&storage, present.path).unwrap();
        for outside in ["uploads/../uploads/ab.gz", "uploads/..", "uploads/ab.gz/.", "events.log"] {
            assert!(check(&storage, storage.root().join(outside)).unwrap_err().message().contains("lies outside"));
        }
    });
}

#[test]
fn a_download_has_every_file_and_the_log_in_one_piece() {
    on_both(|storage| {
        let large = Vec::from_iter((0..PART_BYTES + 9).map(|at| (at % 251) as u8));
        put(&storage, "runs/a/model/large", &large);
        for empty in ["runs/a/empty", "runs/a/.model/draft", "runs/ab/other"] {
            put(&storage, empty, "");
        }
        storage.append_log(Some("a"), std::time::UNIX_EPOCH, "done").unwrap();
        let files = download(&storage, "a").unwrap();
        assert_eq!(Vec::from_iter(files.keys()), ["empty", "job.log", "model/large"]);
        assert!(files["model/large"] == large && files["job.log"] == b"1970-01-01T00:00:00Z done\n");
        assert!(download(&storage, "b").unwrap_err().message().contains("has been removed"));
    });
}

#[test]
fn no_link_leads_a_job_or_a_download_outside() {
    let (root, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let (storage, private) = (Storage::cluster(root.path()).unwrap(), outside.path().join("private"));
    std::fs::write(&private, "private").unwrap();
    put(&storage, "uploads/own.gz", "text");
    put(&storage, "runs/a/own", "text");
    for link in ["uploads/link.gz", "runs/a/file", "runs/a/job.log"] {
        symlink(&private, root.path().join(link)).unwrap();
    }
    for link in ["runs/a/folder", "runs/b"] {
        symlink(outside.path(), root.path().join(link)).unwrap();
    }
    symlink(outside.path().join("later"), root.path().join("uploads/dangling.gz")).unwrap();

    for digest in ["link", "dangling"] {
        let path = storage.root().join(upload_path(&name(digest)).unwrap());
        for refusal in [locate(&storage, &name(digest)).unwrap_err(), check(&storage, path).unwrap_err()] {
            assert!(refusal.message().contains("symbolic link"), "{refusal}");
        }
    }
    assert_eq!(Vec::from_iter(download(&storage, "a").unwrap().keys()), ["own"]);
    assert!(download(&storage, "b").unwrap_err().message().contains("symbolic link"));
}
