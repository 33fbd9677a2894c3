//! The queue of messages above the status bar. Every message is redacted.

use std::{
    fmt::Display,
    time::{Duration, Instant},
};

use super::widgets;
use crate::support::redaction;

const INFO_DURATION: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NotificationKind {
    Info {
        expires_at: Instant,
    },
    /// Stays until it is dismissed.
    Error,
    /// Stays until it is dismissed, or saving succeeds.
    SaveError,
}

pub struct Notification {
    pub text: String,
    pub kind: NotificationKind,
}

impl Notification {
    pub fn expires_at(&self) -> Option<Instant> {
        match self.kind {
            NotificationKind::Info { expires_at } => Some(expires_at),
            NotificationKind::Error | NotificationKind::SaveError => None,
        }
    }
}

#[derive(Default)]
pub struct Notifications(Vec<Notification>);

impl Notifications {
    /// Oldest first.
    pub fn as_slice(&self) -> &[Notification] {
        &self.0
    }

    /// Shows `message` for [`INFO_DURATION`], replacing the previous one.
    pub fn show_info(&mut self, message: impl Display) {
        self.0.retain(|notification| notification.expires_at().is_none());
        self.0.push(Notification {
            text: redaction::redact(&message.to_string()).into_owned(),
            kind: NotificationKind::Info { expires_at: Instant::now() + INFO_DURATION },
        });
    }

    pub fn show_error(&mut self, error: impl Display) {
        self.push_error(&error.to_string(), NotificationKind::Error);
    }

    pub fn show_save_error(&mut self, error: impl Display) {
        let message = format!("{error}. Keep this window open: it retries every second");
        self.push_error(&message, NotificationKind::SaveError);
    }

    fn push_error(&mut self, message: &str, kind: NotificationKind) {
        tracing::warn!("{message}");
        let text = widgets::to_sentence(&redaction::redact(message));
        self.0.retain(|notification| notification.text != text);
        self.0.push(Notification { text, kind });
    }

    pub fn dismiss(&mut self, index: usize) {
        if index < self.0.len() {
            self.0.remove(index);
        }
    }

    pub fn dismiss_all(&mut self, kind: NotificationKind) {
        self.0.retain(|notification| notification.kind != kind);
    }

    pub fn remove_expired(&mut self) {
        let now = Instant::now();
        self.0.retain(|notification| notification.expires_at().is_none_or(|time| now < time));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list_texts(notifications: &Notifications) -> Vec<&str> {
        notifications.as_slice().iter().map(|notification| notification.text.as_str()).collect()
    }

    #[test]
    fn info_replaces_earlier_info_and_keeps_errors() {
        let mut notifications = Notifications::default();
        notifications.show_info("First");
        notifications.show_error("cannot open");
        notifications.show_info("Second");
        assert_eq!(list_texts(&notifications), ["Cannot open.", "Second"]);
    }

    #[test]
    fn repeated_error_is_listed_once() {
        let mut notifications = Notifications::default();
        notifications.show_error("cannot open");
        notifications.show_error("cannot open");
        assert_eq!(list_texts(&notifications), ["Cannot open."]);
    }
}
