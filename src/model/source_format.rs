//! The file formats that steps are read from.

/// `Display` gives the name that users see.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum SourceFormat {
    /// tapscope created the step, and has not read it from a file.
    #[strum(to_string = "tapscope")]
    Generated,
    #[strum(to_string = "tapscope trace")]
    NativeTrace,
    #[strum(to_string = "tapscope table")]
    ExportedTable,
    #[strum(to_string = "screenshot")]
    Screenshot,
    #[strum(to_string = "table")]
    Table,
    #[strum(to_string = "AgentNetBench")]
    AgentNet,
    #[strum(to_string = "Aiden episode")]
    AidenEpisode,
    #[strum(to_string = "Aiden live results")]
    AidenResults,
    #[strum(to_string = "Aiden suite")]
    AidenSuite,
    #[strum(to_string = "Android in the Wild")]
    AndroidInTheWild,
    #[strum(to_string = "ATIF trajectory")]
    Atif,
    #[strum(to_string = "browser-use history")]
    BrowserUse,
    #[strum(to_string = "API log")]
    ApiLog,
    #[strum(to_string = "HAR")]
    Har,
    #[strum(to_string = "Agent TARS snapshot")]
    Tarko,
    #[strum(to_string = "cua trajectory")]
    Cua,
    #[strum(to_string = "Inspect log")]
    Inspect,
    #[strum(to_string = "DroidRun trajectory")]
    DroidRun,
    #[strum(to_string = "MobileWorld")]
    MobileWorld,
    #[strum(to_string = "Midscene dump")]
    MidsceneDump,
    #[strum(to_string = "Midscene report")]
    MidsceneReport,
    #[strum(to_string = "OpenApps run")]
    OpenApps,
    #[strum(to_string = "OSWorld trajectory")]
    OsWorld,
    #[strum(to_string = "Playwright trace")]
    Playwright,
    #[strum(to_string = "ScreenSpot")]
    ScreenSpot,
    #[strum(to_string = "ShareGPT")]
    ShareGpt,
    #[strum(to_string = "UI-TARS-desktop session")]
    UiTarsDesktop,
    #[strum(to_string = "uiautomator dump")]
    Uiautomator,
}
