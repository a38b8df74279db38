//! Gives every message a serial number, to verify that each is acked exactly once.

use anyhow::{Context, Result, ensure};

const SERIAL_DIGITS: usize = 12;

pub struct MessageTracker {
    /// Pseudo-random letters, so that a server gains little from compression.
    padding: String,
    is_acked: Vec<bool>,
}

impl MessageTracker {
    pub fn new(message_bytes: usize) -> Self {
        let states = std::iter::successors(Some(1_u32), |state| {
            Some(state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223))
        });
        let letters = states.map(|state| char::from(b'a' + (state >> 24) as u8 % 26));
        let padding = letters.take(message_bytes.saturating_sub(SERIAL_DIGITS)).collect();
        Self { padding, is_acked: Vec::new() }
    }

    /// Returns the content of the next message: its serial number followed by the padding.
    pub fn create_content(&mut self) -> String {
        self.is_acked.push(false);
        format!("{:0SERIAL_DIGITS$}{}", self.is_acked.len() - 1, self.padding)
    }

    pub fn record_ack(&mut self, text: &str) -> Result<()> {
        let serial =
            text.strip_suffix(&self.padding).context("a claimed message has corrupted padding")?;
        let is_acked = self.is_acked.get_mut(serial.parse::<usize>()?);
        let is_acked =
            is_acked.with_context(|| format!("message {serial} was not sent by this run"))?;
        ensure!(!std::mem::replace(is_acked, true), "message {serial} was acked twice");
        Ok(())
    }

    pub fn count_unacked(&self) -> usize {
        self.is_acked.iter().filter(|is_acked| !**is_acked).count()
    }
}
