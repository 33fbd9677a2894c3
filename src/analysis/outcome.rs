//! The result of scoring a step.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Hit,
    Miss,
    /// The model did not give a point that can be used.
    Protocol(ProtocolFailure),
    /// The transport or the endpoint failed.
    Error,
    /// The request timed out.
    Timeout,
    Unscored(UnscoredReason),
}

/// Why a response is a protocol failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProtocolFailure {
    /// A point lies out of bounds.
    OutOfBounds,
    /// The harness rejected the action.
    Rejected,
    /// There is a target, and the response has no point.
    NoPoint,
}

/// Why a step cannot be scored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnscoredReason {
    /// The step has no ground truth.
    NoTarget,
    /// The action uses no pointer, so no count includes it.
    NoPointer,
    /// The screenshot's size is unknown.
    NoSize,
    /// The action names an element instead of a point.
    ElementId,
    /// No request was made.
    NoResponse,
    /// The space's resize rule refuses an image of this size.
    Refused,
}

impl Outcome {
    /// The stable name in JSON and CSV output.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Hit => "hit",
            Self::Miss => "miss",
            Self::Protocol(_) => "protocol_failure",
            Self::Error => "error",
            Self::Timeout => "timeout",
            Self::Unscored(_) => "unscored",
        }
    }

    /// The label in the window and in reports, which includes the reason.
    pub const fn label(self) -> &'static str {
        match self {
            Self::Hit => "Hit",
            Self::Miss => "Miss",
            Self::Protocol(ProtocolFailure::OutOfBounds) => "Out of bounds",
            Self::Protocol(ProtocolFailure::Rejected) => "Rejected",
            Self::Protocol(ProtocolFailure::NoPoint) => "No point given",
            Self::Error => "Error",
            Self::Timeout => "Timeout",
            Self::Unscored(UnscoredReason::NoTarget) => "No target",
            Self::Unscored(UnscoredReason::NoPointer) => "No pointer",
            Self::Unscored(UnscoredReason::NoSize) => "Size unknown",
            Self::Unscored(UnscoredReason::ElementId) => "Element id",
            Self::Unscored(UnscoredReason::NoResponse) => "No response",
            Self::Unscored(UnscoredReason::Refused) => "Size refused",
        }
    }

    /// Whether it counts toward the hit rate.
    pub const fn is_scored(self) -> bool {
        !matches!(self, Self::Unscored(_))
    }

    /// Whether it counts against the hit rate.
    pub const fn is_failure(self) -> bool {
        !matches!(self, Self::Hit | Self::Unscored(_))
    }
}
