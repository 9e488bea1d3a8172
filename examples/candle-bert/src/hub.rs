//! Finds a model's files: in a folder, or on the Hugging Face hub.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io, process};

use anyhow::{Context, Result, ensure};
use ureq::tls::{RootCerts, TlsConfig};

const FILES: [&str; 3] = ["config.json", "tokenizer.json", "model.safetensors"];

/// The folder that holds the files of `model`, which is a folder itself or a name on the hub.
pub fn folder(model: &str, cache: &Path) -> Result<PathBuf> {
    let given = Path::new(model);
    if given.is_dir() {
        for file in FILES {
            ensure!(given.join(file).is_file(), "the folder {model} has no {file}");
        }
        return Ok(given.into());
    }
    ensure!(is_hub_name(model), "{model} is neither a folder nor a name like OWNER/MODEL");
    let folder = cache.join(model);
    fs::create_dir_all(&folder).with_context(|| format!("can't make {}", folder.display()))?;
    let hub = env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
    for file in FILES.into_iter().filter(|file| !folder.join(file).is_file()) {
        let url = format!("{}/{model}/resolve/main/{file}", hub.trim_end_matches('/'));
        eprintln!("Downloading {url}");
        download(&url, &folder.join(file))
            .with_context(|| format!("{model} is no folder, and {url} can't be downloaded"))?;
    }
    Ok(folder)
}

fn is_hub_name(model: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    model.split_once('/').is_some_and(|(owner, name)| is_part(owner) && is_part(name))
}

fn download(url: &str, to: &Path) -> Result<()> {
    let patience = env::var("HF_HUB_DOWNLOAD_TIMEOUT").ok().and_then(|text| text.parse().ok());
    #[allow(deprecated, reason = "the other provider is a C library that takes minutes to build")]
    let ring = rustls::crypto::ring::default_provider();
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(ring.into());
    let agent = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .timeout_connect(Some(Duration::from_secs(patience.unwrap_or(60))))
        .build()
        .new_agent();
    let mut body = agent.get(url).call()?.into_body().into_reader();
    // A download that breaks off must not pass for the file on the next run.
    let partial = to.with_extension(format!("{}.part", process::id()));
    let saved = fs::File::create(&partial)
        .and_then(|mut file| io::copy(&mut body, &mut file))
        .and_then(|_| fs::rename(&partial, to));
    Ok(saved.inspect_err(|_| drop(fs::remove_file(&partial)))?)
}
