//! Conversions for enums whose `Display` text is also their JSON value.

/// Implements `Serialize` and `From<&T> for String` in terms of `Display`.
macro_rules! impl_message_conversions {
    ($message:ty) => {
        impl serde::Serialize for $message {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl From<&$message> for String {
            fn from(message: &$message) -> Self {
                message.to_string()
            }
        }
    };
}

pub(super) use impl_message_conversions;
