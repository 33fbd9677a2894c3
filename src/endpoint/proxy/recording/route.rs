//! Recognizes the paths on which a model responds.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// Anthropic Messages or OpenAI Chat.
    Messages,
    Responses,
    GenerateContent,
    Interactions,
    Ollama,
}

impl Dialect {
    pub const fn is_gemini(self) -> bool {
        matches!(self, Self::GenerateContent | Self::Interactions)
    }

    /// Whether the server can store a conversation, and run a response in the background.
    pub const fn has_stored_responses(self) -> bool {
        matches!(self, Self::Responses | Self::Interactions)
    }
}

pub enum Route<'a> {
    Generate {
        dialect: Dialect,
        model: Option<&'a str>,
    },
    /// A stored response, by its id.
    Retrieve(&'a str),
}

impl<'a> Route<'a> {
    /// Returns `None` for any other `path`, such as token counting or embeddings.
    pub fn parse(path: &'a str) -> Option<Self> {
        let mut segments = path.trim_end_matches('/').rsplit('/');
        let last = segments.next()?;
        let (model, method) = match last.rsplit_once(':').or_else(|| last.rsplit_once("%3A")) {
            Some((model, method)) => (Some(model), method),
            None => (None, last),
        };
        let dialect = match (segments.next()?, method) {
            (_, "generateContent" | "streamGenerateContent") => Dialect::GenerateContent,
            // Vertex serves Anthropic Messages as `rawPredict`.
            (_, "rawPredict" | "streamRawPredict") if model != Some("count-tokens") => {
                Dialect::Messages
            }
            (_, "messages") if !path.contains("/threads/") => Dialect::Messages,
            ("chat", "completions") => Dialect::Messages,
            (_, "responses") => Dialect::Responses,
            (_, "interactions") => Dialect::Interactions,
            ("api", "chat" | "generate") => Dialect::Ollama,
            ("responses" | "interactions", _) => return Some(Self::Retrieve(last)),
            _ => return None,
        };
        Some(Self::Generate { dialect, model })
    }
}
