use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::*;

const URL: &str = "s3://bucket/some/prefix";

/// Gives every request the same answer. Returns its URL.
async fn server(status: &str, code: &str) -> String {
    let body = format!("<Error><Code>{code}</Code><AWSAccessKeyId>hush-id</AWSAccessKeyId>hush-token</Error>");
    let answer = format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            if stream.read(&mut [0; 4096]).await.is_ok() {
                let _ = stream.write_all(answer.as_bytes()).await;
            }
        }
    });
    url
}

fn keyless(endpoint: &str) -> AmazonS3Builder {
    AmazonS3Builder::new().with_endpoint(endpoint).with_metadata_endpoint(endpoint).with_allow_http(true)
}

fn with_keys(endpoint: &str) -> AmazonS3Builder {
    keyless(endpoint).with_access_key_id("hush-id").with_secret_access_key("hush-key").with_token("hush-token")
}

async fn read(settings: AmazonS3Builder) -> Result<Option<Bytes>> {
    Bucket::connect_with(URL.as_ref(), settings).await?.read("file".as_ref()).await
}

#[tokio::test]
async fn an_outage_is_told_from_a_refusal_and_neither_repeats_a_secret() {
    for (status, code, is_outage, phrase) in [
        ("503 Busy", "SlowDown", true, "503 SlowDown"),
        ("400 Bad", "RequestTimeout", true, "400 RequestTimeout"),
        ("403 Forbidden", "SignatureDoesNotMatch", false, "AWS_SECRET_ACCESS_KEY"),
        ("400 Bad", "ExpiredToken", false, "400 ExpiredToken"),
        ("404 Absent", "NoSuchBucket", false, "create the bucket"),
        ("301 Moved", "PermanentRedirect", false, "AWS_REGION"),
    ] {
        let error = read(with_keys(&server(status, code).await)).await.unwrap_err();
        let text = format!("{error:?}");
        assert_eq!(error.is::<Outage>(), is_outage, "{text}");
        assert!(text.contains(phrase) && text.contains(URL) && !text.contains("hush"), "{text}");
    }
    assert_eq!(read(with_keys(&server("404 Absent", "NoSuchKey").await)).await.unwrap(), None);
    assert!(read(with_keys(&server("nonsense", "").await)).await.unwrap_err().is::<Outage>());
}

#[tokio::test]
async fn wrong_settings_are_no_outage_and_name_their_variable() {
    let endpoint = server("404 Absent", "").await;
    for (settings, variable) in
        [(keyless(&endpoint), "AWS_ACCESS_KEY_ID"), (with_keys(&endpoint).with_allow_http(false), "AWS_ALLOW_HTTP")]
    {
        let error = read(settings).await.unwrap_err();
        assert!(!error.is::<Outage>() && format!("{error:#}").contains(variable), "{error:#}");
    }
}

#[test]
fn only_a_plain_s3_url_is_a_root() {
    for (given, url) in [("s3://b", "s3://b"), ("s3://b/", "s3://b"), ("s3://b/c/d/", "s3://b/c/d")] {
        assert_eq!(Bucket::in_memory(given.as_ref()).unwrap().url().to_str(), Some(url));
    }
    for wrong in ["gs://b/c", "s3://", "s3://id:hush@b/c", "s3://b/../c", "s3://b/c//d"] {
        let error = format!("{:#}", Bucket::in_memory(wrong.as_ref()).unwrap_err());
        assert!(error.contains("s3://BUCKET/PREFIX") && !error.contains("hush"), "{error}");
    }
}

#[tokio::test]
async fn a_large_file_is_whole_or_absent_and_stays_under_the_prefix() {
    let (bucket, path) = (Bucket::in_memory(URL.as_ref()).unwrap(), Path::new("a/large"));
    let content = Vec::from_iter((0..2 * PART_BYTES + 5).map(|at| (at % 251) as u8));
    for finishes in [false, true] {
        let mut upload = bucket.upload(path);
        for chunk in content.chunks(3_000_000) {
            upload.write(chunk).await.unwrap();
        }
        if finishes {
            upload.finish().await.unwrap();
        }
        assert_eq!(bucket.find(path).await.unwrap().is_some(), finishes);
    }
    let [object] = &bucket.list("a".as_ref()).await.unwrap()[..] else { panic!("there is one file") };
    let parts = bucket.parts(object).map_ok(Option::unwrap).try_collect::<Vec<_>>().await.unwrap();
    assert!(object.path == path && parts.concat() == content);
    for outside in ["../other", "/other"] {
        assert!(bucket.write(outside.as_ref(), b"").await.is_err());
    }
}
