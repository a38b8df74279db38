//! An *upload*: the `multipart/form-data` request that sends a message with attachments.
//!
//! It has one part named [`MESSAGE_PART`], which holds the operation's JSON input, and one part
//! named [`FILE_PART`] for each file. It is one request, so any node can commit it atomically, and
//! a failed upload leaves nothing behind.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bridge_model::NewAttachments;
use bytes::Bytes;
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::json::{Object, parse_object, to_json};
use crate::{ApiError, ErrorCode, Operation, Result, Spec, WireRequest};

pub const MESSAGE_PART: &str = "message";
pub const FILE_PART: &str = "file";
pub const MEDIA_TYPE: &str = "multipart/form-data";
/// The input field of every operation that has a [`Spec::upload_path`].
pub const ATTACHMENTS_FIELD: &str = "attachments";

/// The slowest upload that does not time out: 64 kB per second.
const MIN_BYTES_PER_MS: u64 = 64;

/// The time that both sides add to their timeouts for an upload of `byte_count` bytes.
pub fn compute_transfer_time(byte_count: usize) -> Duration {
    Duration::from_millis(byte_count as u64 / MIN_BYTES_PER_MS)
}

/// Returns `input` without its attachments, and those attachments. Returns `None` if it has none.
pub fn split_attachments<O: Operation>(input: &O::Input) -> Option<(O::Input, NewAttachments)> {
    let mut input = O::has_attachments(input).then(|| input.clone())?;
    let attachments = std::mem::take(O::attachments_mut(&mut input)?);
    Some((input, attachments))
}

/// The files of a received upload. The handler takes them, so that their memory is released after
/// the commit even if the request continues as a long poll.
#[derive(Clone, Debug)]
pub struct UploadedFiles(Arc<Mutex<Option<NewAttachments>>>);

impl UploadedFiles {
    pub fn new(files: NewAttachments) -> Self {
        Self(Arc::new(Mutex::new(Some(files))))
    }

    /// Appends the files to the input's own `attachments`. A second call fails with a transient
    /// error, so that a repeated handler cannot send the message without them.
    pub fn move_into(&self, attachments: &mut NewAttachments) -> Result<()> {
        let files = self.0.lock().ok().and_then(|mut files| files.take()).ok_or_else(|| {
            ApiError::new(ErrorCode::Unavailable, "the workspace restarted; upload again")
        })?;
        let result = files.iter().try_for_each(|file| attachments.push(file.clone()));
        result.map_err(|reason| ApiError::invalid(ATTACHMENTS_FIELD, reason))
    }
}

impl WireRequest {
    /// Encodes `input` as an upload if it has attachments, and otherwise like [`Self::new`].
    pub fn from_input<O: Operation>(input: &O::Input) -> Result<Self> {
        match split_attachments::<O>(input) {
            Some((input, files)) => Self::build_upload(&O::SPEC, &input, &files),
            None => Self::new(&O::SPEC, input),
        }
    }

    /// Like [`Self::from_input`], for an input whose type is known only at run time.
    pub fn from_object(spec: &Spec, input: &Object) -> Result<Self> {
        if spec.upload_path.is_none() || !input.contains_key(ATTACHMENTS_FIELD) {
            return Self::new(spec, input);
        }
        let mut input = input.clone();
        let files: Option<NewAttachments> = parse_object(&input.remove(ATTACHMENTS_FIELD))
            .map_err(|error| ApiError::invalid(ATTACHMENTS_FIELD, error))?;
        match files.filter(|files| !files.is_empty()) {
            Some(files) => Self::build_upload(spec, &input, &files),
            None => Self::new(spec, &input),
        }
    }

    /// The time to add to the request's timeout.
    pub fn get_transfer_time(&self) -> Duration {
        self.boundary.as_ref().map_or_default(|_| compute_transfer_time(self.body.len()))
    }

    pub fn get_content_type(&self) -> String {
        match &self.boundary {
            Some(boundary) => format!("{MEDIA_TYPE}; boundary={boundary}"),
            None => "application/json".into(),
        }
    }

    fn build_upload(spec: &Spec, input: &impl Serialize, files: &NewAttachments) -> Result<Self> {
        let spec = Spec { path: spec.upload_path.unwrap_or(spec.path), ..*spec };
        let request = Self::new(&spec, input)?;
        // No part can contain the boundary, because the boundary is a hash of all the parts.
        let hasher = Sha256::new_with_prefix(&request.body);
        let digest = hasher.chain_update(to_json(&files.list_descriptions())).finalize();
        let boundary = String::from_iter(digest.iter().map(|byte| format!("{byte:02x}")));
        let build_header = |parameters: String| {
            Bytes::from(format!(
                "--{boundary}\r\ncontent-disposition: form-data; {parameters}\r\n\r\n"
            ))
        };
        let line_end = Bytes::from_static(b"\r\n");
        let message_header = build_header(format!("name=\"{MESSAGE_PART}\""));
        let mut pieces = vec![message_header, request.body.clone(), line_end.clone()];
        for file in files.iter() {
            // A name contains no backslash and no line break, so only a quote needs an escape.
            let name = file.name().as_str().replace('"', "\\\"");
            let header = build_header(format!("name=\"{FILE_PART}\"; filename=\"{name}\""));
            pieces.extend([header, file.bytes().clone(), line_end.clone()]);
        }
        pieces.push(format!("--{boundary}--\r\n").into());
        Ok(Self {
            body: pieces.concat().into(),
            boundary: Some(boundary),
            batchable: None,
            ..request
        })
    }
}
